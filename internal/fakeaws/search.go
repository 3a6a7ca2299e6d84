package fakeaws

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

type scanInput struct {
	tableInput
	placeholders
	IndexName, Select                      string
	FilterExpression, ProjectionExpression *string
	ExclusiveStartKey                      item
	Limit                                  *int
	ConsistentRead                         unused
}

type queryInput struct {
	scanInput
	KeyConditionExpression *string
	ScanIndexForward       *bool
}

type searchOutput struct {
	Items               []item `json:",omitzero"`
	LastEvaluatedKey    item   `json:",omitzero"`
	Count, ScannedCount int
}

func (t *table) scan(in scanInput) (searchOutput, error) { return t.search(queryInput{scanInput: in}) }

func (t *table) query(in queryInput) (searchOutput, error) {
	if in.KeyConditionExpression == nil {
		return searchOutput{}, invalid("Either the KeyConditions or KeyConditionExpression parameter must be specified in the request.")
	}
	on, err := t.index(in.IndexName)
	if err != nil {
		return searchOutput{}, err
	}
	if err := t.checkKeys(in, on.KeySchema); err != nil {
		return searchOutput{}, err
	}
	return t.search(in)
}

// index returns the index of that name. With no name, it is the table itself.
func (t *table) index(name string) (index, error) {
	if name == "" {
		return index{KeySchema: t.KeySchema}, nil
	}
	for _, x := range t.indexes() {
		if x.IndexName == name {
			return x, nil
		}
	}
	return index{}, invalid("The table does not have the specified index: " + name)
}

func (t *table) search(in queryInput) (out searchOutput, _ error) {
	items, key, err := t.inOrder(in)
	count, limitErr := limit("limit", in.Limit, math.MaxInt32, math.MaxInt32)
	if err := cmp.Or(err, limitErr, in.checkSelect()); err != nil {
		return out, err
	}
	if in.Select != "COUNT" {
		out.Items = []item{}
	}
	// The empty item at the end has the expressions checked even if there is no other.
	for _, it := range append(items, nil) {
		inRange, keyErr := holds(in.KeyConditionExpression, in.placeholders, it)
		wanted, filterErr := holds(in.FilterExpression, in.placeholders, it)
		part, partErr := project(in.ProjectionExpression, in.placeholders, it)
		if err := cmp.Or(keyErr, filterErr, partErr); err != nil {
			return out, err
		}
		if it == nil || !inRange {
			continue
		}
		if wanted {
			if out.Count++; out.Items != nil {
				out.Items = append(out.Items, part)
			}
		}
		if out.ScannedCount++; out.ScannedCount == count {
			out.LastEvaluatedKey = it.only(key)
			break
		}
	}
	return out, nil
}

func (in scanInput) checkSelect() error {
	switch {
	case in.Select == "ALL_PROJECTED_ATTRIBUTES" && in.IndexName == "":
		return invalid("ALL_PROJECTED_ATTRIBUTES can be used only with an IndexName")
	case in.Select != "" && (in.Select == "SPECIFIC_ATTRIBUTES") != (in.ProjectionExpression != nil):
		return invalid("A ProjectionExpression goes with Select SPECIFIC_ATTRIBUTES, and with no other")
	default:
		return nil
	}
}

// inOrder returns the items of the table or index that follow the start key, and
// the attributes by which they are sorted.
func (t *table) inOrder(in queryInput) (items []item, key []string, _ error) {
	on, err := t.index(in.IndexName)
	if err != nil {
		return nil, nil, err
	}
	for _, part := range slices.Concat(on.KeySchema, t.KeySchema) {
		key = append(key, part.AttributeName)
	}
	order := func(a, b item) (sign int) {
		if in.ScanIndexForward != nil && !*in.ScanIndexForward {
			a, b = b, a
		}
		for _, name := range key {
			next, _ := compare(a[name], b[name])
			sign = cmp.Or(sign, next)
		}
		return sign
	}
	for _, it := range t.items {
		lacksKey := slices.ContainsFunc(key, func(name string) bool { return it[name] == nil })
		if lacksKey || in.ExclusiveStartKey != nil && order(it, in.ExclusiveStartKey) <= 0 {
			continue
		}
		if in.IndexName != "" && on.Projection.ProjectionType != "ALL" {
			it = it.only(slices.Concat(key, on.Projection.NonKeyAttributes))
		}
		items = append(items, it)
	}
	slices.SortFunc(items, order)
	return items, key, nil
}

func (it item) only(names []string) item {
	part := maps.Clone(it)
	maps.DeleteFunc(part, func(name string, _ value) bool { return !slices.Contains(names, name) })
	return part
}
