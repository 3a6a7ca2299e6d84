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

// compare orders two values. It reports false unless they have the same type.
func compare(a, b value) (order int, ok bool) {
	if a == nil || !maps.EqualFunc(a, b, func(_, _ json.RawMessage) bool { return true }) {
		return 0, false
	}
	if a["N"] != nil {
		x, xOK := new(big.Rat).SetString(a.text())
		y, yOK := new(big.Rat).SetString(b.text())
		if xOK && yOK {
			return x.Cmp(y), true
		}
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
	return &expression{source: source, tokens: token.FindAllString(source, -1), in: in, item: it}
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
	e, part := parse(*projection, in, it), item{}
	for more := true; more; more = e.accept(",") {
		if name := e.name(); it[name] != nil {
			part[name] = it[name]
		}
	}
	e.expect("")
	return part, e.err
}

// update returns old as the SET and REMOVE clauses leave it.
func update(clauses string, in placeholders, key, old item) (item, error) {
	changed := maps.Clone(key)
	maps.Copy(changed, old)
	e := parse(clauses, in, old)
	for len(e.tokens) > 0 {
		set := e.accept("SET")
		if !set {
			e.expect("REMOVE")
		}
		for more := true; more; more = e.accept(",") {
			name := e.name()
			if key[name] != nil {
				return nil, invalid("Cannot update attribute " + name + ". This attribute is part of the key")
			}
			delete(changed, name)
			if set {
				e.expect("=")
				changed[name] = e.operand()
			}
		}
	}
	return changed, e.err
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
		return e.arguments(1)[0] != nil
	case e.accept("attribute_not_exists"):
		return e.arguments(1)[0] == nil
	case e.accept("begins_with"):
		args := e.arguments(2)
		return args[0] != nil && strings.HasPrefix(args[0].text(), args[1].text())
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

func (e *expression) arguments(count int) (args []value) {
	for _, opening := range []string{"(", ","}[:count] {
		e.expect(opening)
		args = append(args, e.operand())
	}
	e.expect(")")
	return args
}

// operand returns nil for an attribute that the item lacks.
func (e *expression) operand() value {
	if e.accept("if_not_exists") {
		args := e.arguments(2)
		if args[0] != nil {
			return args[0]
		}
		return args[1]
	}
	name := e.name()
	if !strings.HasPrefix(name, ":") {
		return e.item[name]
	}
	if e.in.ExpressionAttributeValues[name] == nil {
		e.reject(name)
	}
	return e.in.ExpressionAttributeValues[name]
}

func (e *expression) name() string {
	name := e.next()
	if name == "" || name[0] == '#' && e.in.ExpressionAttributeNames[name] == "" {
		e.reject(name)
	}
	return cmp.Or(e.in.ExpressionAttributeNames[name], name)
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
	e.tokens = nil
	e.err = cmp.Or(e.err, invalid(fmt.Sprintf("the in-memory backend does not understand %q in the expression %q", token, e.source)))
}
