package main

// This file reads the flags that name several consumers.

import (
	"fmt"
	"slices"

	"github.com/kclguard/kclguard/internal/arns"
)

// target is a consumer to watch.
type target struct{ stream, table, groups, application string }

func namesATarget(s setting) bool {
	return slices.Contains([]string{"stream", "lease-table", "consumer-group-table", "application"}, s.name)
}

const targetOrder = "to watch several consumers, give each -stream before its tables, and each -lease-table before its -application"

// targetsIn takes each -lease-table for a consumer of the last -stream, and each -application for one in the last table.
func targetsIn(settings []setting) (targets []target, _ error) {
	var next target
	for _, s := range inReadingOrder(settings) {
		switch {
		case s.name == "stream" && next.stream != "" && next.table == "":
			return nil, fmt.Errorf("-stream %s has no -lease-table: %s", next.stream, targetOrder)
		case s.name != "stream" && next.stream == "":
			return nil, fmt.Errorf("-%s %s has no -stream before it: %s", s.name, s.value, targetOrder)
		case s.name == "stream":
			targets = append(targets, next)
			next = target{stream: s.value}
		case s.name == "lease-table":
			targets = append(targets, next)
			next = target{stream: next.stream, table: s.value}
		case next.table == "":
			return nil, fmt.Errorf("-%s %s has no -lease-table before it: %s", s.name, s.value, targetOrder)
		case s.name == "consumer-group-table":
			next.groups = s.value
		case next.application != "":
			targets = append(targets, next)
			next.application = s.value
		default:
			next.application = s.value
		}
	}
	if next.table == "" {
		return nil, fmt.Errorf("-stream %s has no -lease-table: %s", next.stream, targetOrder)
	}
	targets = slices.DeleteFunc(append(targets, next), func(t target) bool { return t.table == "" })
	return targets, refuseTwins(targets)
}

// inReadingOrder moves a -lease-table or a -stream to the front if it is the only one, since its place then says nothing.
func inReadingOrder(settings []setting) []setting {
	settings = slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !namesATarget(s) })
	indexesOf := func(name string) (indexes []int) {
		for i, s := range settings {
			if s.name == name {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}
	if len(indexesOf("stream")) > 1 {
		return settings
	}
	for _, name := range []string{"lease-table", "stream"} {
		if at := indexesOf(name); len(at) == 1 {
			only := settings[at[0]]
			settings = slices.Insert(slices.Delete(settings, at[0], at[0]+1), 0, only)
		}
	}
	return settings
}

// refuseTwins is for consumers whose series would have the same labels.
func refuseTwins(targets []target) error {
	seen := map[target]bool{}
	for _, t := range targets {
		labels := target{stream: arns.Name(t.stream), table: arns.Name(t.table), application: t.application}
		if seen[labels] {
			return fmt.Errorf("stream %s and table %s are named twice. If they are in two regions or accounts, run a process for each", labels.stream, labels.table)
		}
		seen[labels] = true
	}
	return nil
}

// forEachTarget returns the options as they would be for each consumer alone.
func (o *options) forEachTarget() (all []*options, _ error) {
	if err := o.requireStreamAndTable(); err != nil {
		return nil, err
	}
	targets, err := targetsIn(o.settings)
	if err != nil {
		return nil, err
	}
	for _, t := range targets {
		one := *o
		one.consumer.Stream = t.stream
		one.consumer.LeaseTable = t.table
		one.consumer.ConsumerGroupTable = t.groups
		one.application = t.application
		if err := one.validate(); err != nil {
			return nil, err
		}
		all = append(all, &one)
	}
	return all, nil
}
