// Package e2e tests a guard through its public API, around real SDK clients and on virtual time.
//
// Each file is named for the promise that it checks. The files whose names begin with rig hold what they share.
package e2e
