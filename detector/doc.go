// Package detector describes how a consumer uses AWS. A [Profile] gives each [Call] a [Role], which
// says what a lasting denial of it means. Pick [GoKCL], [KCL3] or [Generic], or write your own.
// docs/rule.md states the rule that a guard then applies.
//
// The names that are marked as deprecated apply that rule without a guard.
package detector
