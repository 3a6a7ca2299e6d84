// Package snippets has only tests. They follow every link of the docs, and compile every Go snippet,
// since a program that follows those must keep working.
//
// The snippets of a page are one package, beside the names in testdata/surroundings.go. This module
// imports neither vmware-go-kcl-v2 nor harlow/kinesis-consumer, so testdata/standins declares the few
// names of theirs that the snippets use.
package snippets
