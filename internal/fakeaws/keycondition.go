package fakeaws

import (
	"cmp"
	"slices"
	"strings"
)

// keyTest is one comparison of a key condition.
type keyTest struct {
	attribute, operator string
	against             value
}

// checkKeys refuses a query that DynamoDB would. Its key condition must test the partition
// key for equality, and may test the sort key once. Its filter may test neither.
func (t *table) checkKeys(in queryInput, key []keyPart) error {
	e := parse(*in.KeyConditionExpression, in.placeholders, nil)
	tests := e.keyTests()
	e.expect("")
	if e.err != nil {
		return e.err
	}

	partitionKey := key[0].AttributeName
	if !slices.ContainsFunc(tests, func(test keyTest) bool { return test.attribute == partitionKey }) {
		return invalid("Query condition missed key schema element: " + partitionKey)
	}
	tested := map[string]bool{}
	for _, test := range tests {
		switch {
		case tested[test.attribute]:
			return invalid("KeyConditionExpressions must only contain one condition per key")
		case !hasAttribute(key, test.attribute), test.attribute == partitionKey && test.operator != "=":
			return invalid("Query key condition not supported")
		case test.against[t.typeOf(test.attribute)] == nil:
			return invalid("Condition parameter type does not match schema type")
		}
		tested[test.attribute] = true
	}

	if in.FilterExpression == nil {
		return nil
	}
	for _, word := range token.FindAllString(*in.FilterExpression, -1) {
		if name := cmp.Or(in.ExpressionAttributeNames[word], word); hasAttribute(key, name) {
			return invalid("Filter Expression can only contain non-primary key attributes: Primary key attribute: " + name)
		}
	}
	return nil
}

func hasAttribute(key []keyPart, name string) bool {
	return slices.ContainsFunc(key, func(part keyPart) bool { return part.AttributeName == name })
}

// keyTests reads comparisons that are joined by AND.
func (e *expression) keyTests() (tests []keyTest) {
	for more := true; more; more = e.accept("AND") {
		if e.accept("(") {
			tests = append(tests, e.keyTests()...)
			e.expect(")")
		} else {
			tests = append(tests, e.keyTest())
		}
	}
	return tests
}

func (e *expression) keyTest() (test keyTest) {
	switch {
	case e.accept("begins_with"):
		test.operator = "begins_with"
		test.attribute, test.against = e.attributeAndOperand()
		return test
	case strings.HasPrefix(e.peek(), ":"): // the value may come first
		test.against = e.operand()
		test.operator = e.next()
		test.attribute = e.attribute()
	default:
		test.attribute = e.attribute()
		test.operator = e.next()
		test.against = e.operand()
	}
	if comparisons[test.operator] == nil || test.operator == "<>" {
		e.reject(test.operator)
	}
	return test
}
