// Package detector decides, from the outcomes of a consumer's AWS calls, whether
// the consumer is locked out or has lost a shard. It knows no SDK and does no I/O.
//
// A denial is a call that ends in a terminal code, and a streak is a run of denials
// of one [Call]. In short, a consumer is locked out when a call that it cannot do
// without has been denied for the threshold, or when it has stopped retrying one.
//
// docs/rule.md states the rule. Most programs need only [Profile] from here: a guard
// applies the same rule, and also reports every shard that does not move.
package detector
