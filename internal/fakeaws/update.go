package fakeaws

import (
	"maps"
	"strings"
)

// update returns old as the SET and REMOVE clauses leave it. A missing expression changes
// no attribute. One whose new value is nil was to be set from an attribute that old lacks.
func update(clauses *string, in placeholders, key, old item) (item, error) {
	changed := maps.Clone(key)
	maps.Copy(changed, old)
	if clauses == nil {
		return changed, nil
	}

	e := parse(*clauses, in, old)
	verbs, touched := map[string]bool{}, map[string]bool{}
	for more := true; more; more = e.peek() != "" {
		verb := strings.ToUpper(e.next())
		if verb != "SET" && verb != "REMOVE" {
			e.reject(verb)
		}
		if verbs[verb] {
			e.fail(`The "` + verb + `" section can only be used once in an update expression`)
		}
		verbs[verb] = true

		for more := true; more; more = e.accept(",") {
			name := e.attribute()
			if key[name] != nil {
				e.fail("Cannot update attribute " + name + ". This attribute is part of the key")
			}
			if touched[name] {
				e.fail("Two document paths overlap with each other: " + name)
			}
			touched[name] = true
			if verb == "SET" {
				e.expect("=")
				changed[name] = e.newValue()
			} else {
				delete(changed, name)
			}
		}
	}
	return changed, e.err
}

// newValue reads what SET assigns.
func (e *expression) newValue() value {
	if !e.accept("if_not_exists") {
		return e.operand()
	}
	name, otherwise := e.attributeAndOperand()
	if present := e.item[name]; present != nil {
		return present
	}
	return otherwise
}
