package fakeaws

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/arns"
)

// value is an attribute as it is on the wire, such as {"S": "text"}.
type value map[string]json.RawMessage

type item map[string]value

type keyPart struct{ AttributeName, KeyType string }

type attributeDefinition struct{ AttributeName, AttributeType string }

type index struct {
	IndexName  string
	KeySchema  []keyPart
	Projection struct {
		ProjectionType   string
		NonKeyAttributes []string `json:",omitempty"`
	}
	ProvisionedThroughput unused `json:",omitempty"`
}

// schema is what CreateTable is given, and DescribeTable repeats.
type schema struct {
	TableName                                     string
	KeySchema                                     []keyPart
	AttributeDefinitions                          []attributeDefinition
	GlobalSecondaryIndexes, LocalSecondaryIndexes []index `json:",omitempty"`
	ProvisionedThroughput                         unused  `json:",omitempty"`
}

type table struct {
	schema
	TableArn, TableStatus string
	CreationDateTime      float64

	items map[string]item
}

type createTableInput struct {
	schema
	BillingMode, Tags, SSESpecification, TableClass, DeletionProtectionEnabled unused
}

func (a *Account) createTable(in createTableInput) (out struct{ TableDescription *table }, _ error) {
	switch {
	case len(in.TableName) < 3 || !arns.ValidName(in.TableName):
		return out, invalid("TableName must be 3 to 255 letters, digits, underscores, hyphens and dots")
	case len(in.KeySchema) == 0 || len(in.KeySchema) > 2 || in.KeySchema[0].KeyType != "HASH":
		return out, invalid("Invalid KeySchema: want a HASH key, and at most a RANGE key after it")
	case a.tables[in.TableName] != nil:
		return out, apiError{"ResourceInUseException", "Table already exists: " + in.TableName}
	case a.tables == nil:
		a.tables = map[string]*table{}
	}
	out.TableDescription = &table{in.schema, arns.Build("dynamodb", Region, ID, "table/"+in.TableName), "ACTIVE", seconds(time.Now()), map[string]item{}}
	a.tables[in.TableName] = out.TableDescription
	return out, nil
}

// typeOf takes an attribute with no definition for a string.
func (s schema) typeOf(attribute string) string {
	for _, definition := range s.AttributeDefinitions {
		if definition.AttributeName == attribute {
			return definition.AttributeType
		}
	}
	return "S"
}

func onTable[In interface{ nameOrARN() string }, Out any](f func(*table, In) (Out, error)) operation {
	return jsonOperation(func(a *Account, in In) (out Out, _ error) {
		t, err := a.table(in.nameOrARN())
		if err != nil {
			return out, err
		}
		return f(t, in)
	})
}

func (t *table) describe(tableInput) (struct{ Table *table }, error) {
	return struct{ Table *table }{t}, nil
}

var errKey = invalid("The provided key element does not match the schema")

// id returns the text under which the table keeps an item.
func (t *table) id(it item) (id string, _ error) {
	for _, part := range t.KeySchema {
		v := it[part.AttributeName]
		if !t.fitsKey(part, v) {
			return "", errKey
		}
		id += v.text() + "\x00"
	}
	return id, nil
}

// find is id for a key, which may hold nothing else.
func (t *table) find(key item) (string, error) {
	if len(key) != len(t.KeySchema) {
		return "", errKey
	}
	return t.id(key)
}

type getInput struct {
	tableInput
	placeholders
	Key                  item
	ProjectionExpression *string
	ConsistentRead       unused
}

type itemOutput struct {
	Item, Attributes item `json:",omitzero"`
}

func (t *table) getItem(in getInput) (out itemOutput, _ error) {
	id, keyErr := t.find(in.Key)
	part, err := project(in.ProjectionExpression, in.placeholders, t.items[id])
	if t.items[id] != nil {
		out.Item = part
	}
	return out, cmp.Or(keyErr, err)
}

// writeInput holds what all writes take.
type writeInput struct {
	tableInput
	placeholders
	ConditionExpression *string
	ReturnValues        string
}

type putInput struct {
	writeInput
	Item item
}

func (t *table) putItem(in putInput) (itemOutput, error) {
	id, err := t.id(in.Item)
	return t.write(in.writeInput, id, in.Item, err)
}

type deleteInput struct {
	writeInput
	Key item
}

func (t *table) deleteItem(in deleteInput) (itemOutput, error) {
	id, err := t.find(in.Key)
	return t.write(in.writeInput, id, nil, err)
}

type updateInput struct {
	deleteInput
	UpdateExpression *string
}

func (t *table) updateItem(in updateInput) (itemOutput, error) {
	id, keyErr := t.find(in.Key)
	if keyErr != nil {
		return itemOutput{}, keyErr
	}
	changed, err := update(in.UpdateExpression, in.placeholders, in.Key, t.items[id])
	wantsNew := in.ReturnValues == "ALL_NEW"
	if wantsNew {
		in.ReturnValues = ""
	}
	out, err := t.write(in.writeInput, id, changed, err)
	if wantsNew {
		out.Attributes = changed
	}
	return out, err
}

// write replaces an item, or deletes it, if the request is valid and its condition holds.
func (t *table) write(in writeInput, id string, changed item, mistake error) (out itemOutput, _ error) {
	switch in.ReturnValues {
	case "", "NONE":
	case "ALL_OLD":
		out.Attributes = t.items[id]
	default:
		return out, notImplemented("ReturnValues " + in.ReturnValues + " on this operation")
	}
	if ok, err := holds(in.ConditionExpression, in.placeholders, t.items[id]); !ok || mistake != nil {
		return out, cmp.Or[error](mistake, err, apiError{"ConditionalCheckFailedException", "The conditional request failed"})
	}
	if err := t.checkItem(changed); err != nil {
		return out, err
	}
	if changed == nil {
		delete(t.items, id)
	} else {
		t.items[id] = changed
	}
	return out, nil
}

// checkItem refuses an item that DynamoDB would not store.
func (t *table) checkItem(it item) error {
	for _, v := range it {
		if v == nil {
			return invalid("The provided expression refers to an attribute that does not exist in the item")
		}
		if v["N"] != nil && v.number() == nil {
			return invalid("The parameter cannot be converted to a numeric value: " + v.text())
		}
	}
	for _, x := range t.indexes() {
		for _, part := range x.KeySchema {
			if v := it[part.AttributeName]; v != nil && !t.fitsKey(part, v) {
				return invalid("Type mismatch or empty value for Index Key " + part.AttributeName + " of index " + x.IndexName)
			}
		}
	}
	return nil
}

func (s schema) indexes() []index {
	return slices.Concat(s.GlobalSecondaryIndexes, s.LocalSecondaryIndexes)
}

func (s schema) fitsKey(part keyPart, v value) bool {
	return v[s.typeOf(part.AttributeName)] != nil && v.text() != ""
}
