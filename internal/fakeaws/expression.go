package fakeaws

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// text returns a value without its type.
func (v value) text() string {
	for _, raw := range v {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // what is not a string stays JSON
		return text
	}
	return ""
}

// number returns nil for a value that is no number.
func (v value) number() *big.Rat {
	if v["N"] == nil {
		return nil
	}
	n, _ := new(big.Rat).SetString(v.text())
	return n
}

// compare orders two values. It reports false unless they have the same type.
func compare(a, b value) (order int, ok bool) {
	if a == nil || !maps.EqualFunc(a, b, func(_, _ json.RawMessage) bool { return true }) {
		return 0, false
	}
	if x, y := a.number(), b.number(); x != nil && y != nil {
		return x.Cmp(y), true
	}
	return strings.Compare(a.text(), b.text()), true
}

var token = regexp.MustCompile(`[#:]?\w+|<>|<=|>=|\S`)

// comparisons lists the orders that each operator accepts.
var comparisons = map[string][]int{"=": {0}, "<>": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}

// placeholders are the parameters that an expression refers to.
type placeholders struct {
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues item
}

// expression evaluates one of DynamoDB's expressions on an item, as it parses it.
// It knows what lease tables need, and rejects the rest.
type expression struct {
	source string
	tokens []string
	in     placeholders
	item   item
	err    error
}

func parse(source string, in placeholders, it item) *expression {
	e := &expression{source: source, tokens: token.FindAllString(source, -1), in: in, item: it}
	if in.ExpressionAttributeNames != nil && len(in.ExpressionAttributeNames) == 0 {
		e.fail("ExpressionAttributeNames must not be empty")
	}
	if in.ExpressionAttributeValues != nil && len(in.ExpressionAttributeValues) == 0 {
		e.fail("ExpressionAttributeValues must not be empty")
	}
	return e
}

// holds evaluates a condition. A missing one holds.
func holds(condition *string, in placeholders, it item) (bool, error) {
	if condition == nil {
		return true, nil
	}
	e := parse(*condition, in, it)
	ok := e.or()
	e.expect("")
	return ok && e.err == nil, e.err
}

// project returns the attributes that a projection names. A missing one names all.
func project(projection *string, in placeholders, it item) (item, error) {
	if projection == nil {
		return it, nil
	}
	e := parse(*projection, in, it)
	part, named := item{}, map[string]bool{}
	for more := true; more; more = e.accept(",") {
		name := e.attribute()
		if named[name] {
			e.fail("Two document paths overlap with each other: " + name)
		}
		named[name] = true
		if it[name] != nil {
			part[name] = it[name]
		}
	}
	e.expect("")
	return part, e.err
}

func (e *expression) or() bool {
	ok := e.and()
	for e.accept("OR") {
		ok = e.and() || ok
	}
	return ok
}

func (e *expression) and() bool {
	ok := e.term()
	for e.accept("AND") {
		ok = e.term() && ok
	}
	return ok
}

func (e *expression) term() bool {
	switch {
	case e.accept("NOT"):
		return !e.term()
	case e.accept("("):
		defer e.expect(")")
		return e.or()
	case e.accept("attribute_exists"):
		return e.item[e.soleAttribute()] != nil
	case e.accept("attribute_not_exists"):
		return e.item[e.soleAttribute()] == nil
	case e.accept("begins_with"):
		name, prefix := e.attributeAndOperand()
		return e.item[name] != nil && strings.HasPrefix(e.item[name].text(), prefix.text())
	}
	left, operator := e.operand(), e.next()
	if comparisons[operator] == nil {
		e.reject(operator)
	}
	if order, ok := compare(left, e.operand()); ok {
		return slices.Contains(comparisons[operator], order)
	}
	return operator == "<>"
}

// soleAttribute reads the argument of a function.
func (e *expression) soleAttribute() string {
	e.expect("(")
	name := e.attribute()
	e.expect(")")
	return name
}

// attributeAndOperand reads the two arguments of a function.
func (e *expression) attributeAndOperand() (string, value) {
	e.expect("(")
	name := e.attribute()
	e.expect(",")
	operand := e.operand()
	e.expect(")")
	return name, operand
}

// operand returns nil for an attribute that the item lacks.
func (e *expression) operand() value {
	if !strings.HasPrefix(e.peek(), ":") {
		return e.item[e.attribute()]
	}
	placeholder := e.next()
	if e.in.ExpressionAttributeValues[placeholder] == nil {
		e.reject(placeholder)
	}
	return e.in.ExpressionAttributeValues[placeholder]
}

// attribute reads an attribute's name, or the placeholder for one.
func (e *expression) attribute() string {
	word := e.next()
	if name := e.in.ExpressionAttributeNames[word]; name != "" {
		return name
	}
	if word == "" || !unicode.IsLetter(rune(word[0])) {
		e.reject(word)
	}
	return word
}

// peek returns the next token, and leaves it there.
func (e *expression) peek() string {
	if len(e.tokens) == 0 {
		return ""
	}
	return e.tokens[0]
}

// next returns an empty token at the end.
func (e *expression) next() (token string) {
	if len(e.tokens) > 0 {
		token, e.tokens = e.tokens[0], e.tokens[1:]
	}
	return token
}

func (e *expression) accept(want string) bool {
	found := len(e.tokens) > 0 && strings.EqualFold(e.tokens[0], want)
	if found {
		e.next()
	}
	return found
}

func (e *expression) expect(want string) {
	if got := e.next(); !strings.EqualFold(got, want) {
		e.reject(got)
	}
}

func (e *expression) reject(token string) {
	e.fail(fmt.Sprintf("the in-memory backend does not understand %q in the expression %q", token, e.source))
}

// fail ends the parsing. Only the first mistake is reported.
func (e *expression) fail(message string) {
	e.tokens = nil
	e.err = cmp.Or(e.err, invalid(message))
}
