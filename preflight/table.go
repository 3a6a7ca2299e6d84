package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/redact"
)

// The probes of the lease table and its key.

const probeID = "kclguard-preflight"

func (p *prober) probeKey() lease.Item {
	if p.consumer.isKCL() {
		return lease.Key(probeID)
	}
	return harlowKey()
}

func (p *prober) onTable(operation string) detector.Call {
	return detector.Call{Service: detector.DynamoDB, Operation: operation, Name: arns.Name(p.consumer.LeaseTable)}
}

// fetchTable returns an empty description if the call fails.
func (p *prober) fetchTable(ctx context.Context) (*types.TableDescription, error) {
	out, err := p.described.get(func() (*dynamodb.DescribeTableOutput, error) {
		return p.dynamodb.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &p.consumer.LeaseTable})
	})
	if err != nil || out.Table == nil {
		return &types.TableDescription{}, err
	}
	return out.Table, nil
}

// That the table is missing is an answer, and all that the KCL asks for.
func (p *prober) describeTable(ctx context.Context) Result {
	description, err := p.fetchTable(ctx)
	if p.consumer.RequireTable && codeOf(err) == notFound {
		return missingTable(p.onTable("DescribeTable"), err)
	}
	return judge(p.onTable("DescribeTable"), cmp.Or(err, checkKeySchema(description)), notFound)
}

// judgeItem is for a call that other libraries make too. Only the KCL creates its table.
func (p *prober) judgeItem(call detector.Call, err error, proof string) Result {
	if codeOf(err) == notFound && !p.consumer.isKCL() {
		return missingTable(call, err)
	}
	result := judge(call, err, proof)
	if result.Outcome == Broken && !p.consumer.isKCL() && !strings.Contains(result.Diagnosis.Message, "KMS") {
		result.Diagnosis.Remedy = "The key schema of table " + call.Name + " is not harlow's, which has the partition key namespace and the sort key shard_id, both strings."
	}
	return result
}

func missingTable(call detector.Call, err error) Result {
	result := broken(call, err)
	result.Diagnosis.Remedy = "The table " + call.Name + " does not exist. Check its name, the region, and which account the credentials belong to."
	return result
}

// checkKeySchema returns the error that DynamoDB would give the KCL.
func checkKeySchema(t *types.TableDescription) error {
	otherKey := func(k types.KeySchemaElement) bool { return aws.ToString(k.AttributeName) != lease.KeyName }
	otherType := func(a types.AttributeDefinition) bool {
		return aws.ToString(a.AttributeName) == lease.KeyName && a.AttributeType != types.ScalarAttributeTypeS
	}
	if slices.ContainsFunc(t.KeySchema, otherKey) || slices.ContainsFunc(t.AttributeDefinitions, otherType) {
		return &smithy.GenericAPIError{Code: "ValidationException", Message: "the KCL's key element does not match the table's schema"}
	}
	return nil
}

// nameOtherLibrary explains a table that is not the Go KCL's. Unless the consumer is said to be built on
// that, the table may be sound, and it is the check that does not fit.
func (p *prober) nameOtherLibrary(ctx context.Context, needs []permission, report Report) {
	if !p.consumer.isKCL() {
		return
	}
	description, _ := p.fetchTable(ctx)
	layouts := lease.WithKeys(lease.KeysOf(description))
	if layouts == nil || layouts[0] == lease.GoKCL {
		return
	}
	finding := "Table " + arns.Name(p.consumer.LeaseTable) + " has the keys of " + layouts[0].Library + ", and this check is for the Go KCL. " +
		"For harlow or Telegraf, name the library harlow. kclguard status reads any of these tables. A consumer on the Go KCL needs a table of its own."
	for i, r := range report {
		switch {
		case needs[i].on != table || r.Outcome != Broken:
		case p.consumer.Library == GoKCL:
			r.Diagnosis.Remedy = finding
		default:
			report[i] = Result{Action: r.Action, Resource: r.Resource, Needed: r.Needed, Outcome: Unverified, Inconclusive: true, Reason: finding}
		}
	}
}

func (p *prober) createTable(ctx context.Context) Result {
	switch _, err := p.fetchTable(ctx); {
	case err == nil:
		return unverified(notNeeded + "the table exists")
	case codeOf(err) == notFound:
		return unverified("needed, since the table does not exist, but trying would create it")
	default:
		return unverified("trying could create the table; needed only while there is none")
	}
}

func (p *prober) getItem(ctx context.Context) Result {
	_, err := p.item.get(func() (*dynamodb.GetItemOutput, error) {
		return p.dynamodb.GetItem(ctx, &dynamodb.GetItemInput{TableName: &p.consumer.LeaseTable, Key: p.probeKey()})
	})
	return p.judgeItem(p.onTable("GetItem"), err, "")
}

func (p *prober) putItem(ctx context.Context) Result {
	_, err := p.dynamodb.PutItem(ctx, &dynamodb.PutItemInput{
		TableName: &p.consumer.LeaseTable, Item: p.probeKey(), ConditionExpression: aws.String(harmless.Impossible),
	})
	return p.judgeItem(p.onTable("PutItem"), err, api.ConditionFailed)
}

func (p *prober) updateItem(ctx context.Context) Result {
	_, err := p.dynamodb.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &p.consumer.LeaseTable, Key: p.probeKey(), ConditionExpression: aws.String(harmless.Impossible),
		UpdateExpression: aws.String("REMOVE AssignedTo"),
	})
	return judge(p.onTable("UpdateItem"), err, api.ConditionFailed)
}

func (p *prober) deleteItem(ctx context.Context) Result {
	_, err := p.dynamodb.DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &p.consumer.LeaseTable, Key: p.probeKey(), ConditionExpression: aws.String(harmless.Impossible),
	})
	return judge(p.onTable("DeleteItem"), err, api.ConditionFailed)
}

func (p *prober) scan(ctx context.Context) Result {
	_, err := p.dynamodb.Scan(ctx, &dynamodb.ScanInput{TableName: &p.consumer.LeaseTable, Limit: aws.Int32(1)})
	return judge(p.onTable("Scan"), err, "")
}

// DynamoDB decrypts the table's own key on the caller's behalf, even to find that
// an item is not there.
func (p *prober) decryptTable(ctx context.Context) Result {
	if p.getItem(ctx).Outcome != Allowed {
		return unverified("only a read with GetItem can show it, and that failed")
	}
	return Result{Outcome: Allowed}
}

// accountForTableKey moves a failure of the table's KMS key from the calls that met
// it to the key's own result. It adds that result if the key turns up unannounced.
func (p *prober) accountForTableKey(ctx context.Context, needs []permission, report Report) Report {
	description := &types.TableDescription{}
	if p.consumer.isKCL() { // no other library may describe its table
		description, _ = p.fetchTable(ctx)
	}
	found := Result{Action: "kms:Decrypt", Resource: p.consumer.resources(tableKey)[0], Needed: true}
	at := slices.IndexFunc(needs, func(need permission) bool { return need.on == tableKey })
	if sse := description.SSEDescription; at < 0 && sse != nil && sse.KMSMasterKeyArn != nil {
		tried := p.decryptTable(ctx)
		found.Resource, found.Outcome, found.Reason = redact.Text(*sse.KMSMasterKeyArn), tried.Outcome, tried.Reason
	}
	for i, r := range report {
		if needs[i].on == table && r.Diagnosis != nil && (r.Diagnosis.Kind == codes.KMS || strings.Contains(r.Diagnosis.Message, "KMS key")) {
			found.Outcome, found.Reason, found.Diagnosis = r.Outcome, "", r.Diagnosis
			found.Resource = cmp.Or(r.Diagnosis.Resource, found.Resource)
			report[i].Outcome, report[i].Reason, report[i].Diagnosis = Unverified, "the call failed on the table's KMS key", nil
		}
	}
	switch {
	case found.Outcome == "":
	case at < 0:
		report = append(report, found)
	default:
		report[at] = found
	}
	return report
}
