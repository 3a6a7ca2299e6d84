// Package detector decides whether AWS has locked a worker out.
//
// Its model is the [Streak]: a run of denials of one [Call]. A streak that has lasted for the
// threshold leads to a [Verdict], if the worker's [Profile] says that it needs the call. So does a
// worker that falls silent after a denial. Runs of other errors are streaks too, but stop nothing.
// docs/rule.md states the rule, and rule.go follows that page number by number.
//
// There are three ways to use it:
//
//   - With a kclguard.Guard, you only pick a profile: [GoKCL], [KCL3], [Generic] or your own.
//   - Without a guard, a [Detector] takes the calls that package interceptor sees, and calls you
//     at its verdict. The example shows that.
//   - [Rule] is the rule alone, with no lock and no timer. Both of the above are built on it.
package detector
