// Command kclguard shows who reads each shard of a Kinesis stream, serves each consumer's lag as metrics, checks a
// consumer's permissions before a deploy, and writes the least IAM policy that it needs. Run it with -h for examples.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"github.com/kclguard/kclguard/internal/redact"
)

const (
	exitOK        = 0
	exitBlocked   = 1
	exitUnchecked = 2
)

const usage = `kclguard shows the state and the lag of a Kinesis consumer, checks its permissions, and writes its IAM policy.

Usage:
  kclguard status [flags]   show each shard's owner and checkpoint, and change nothing
  kclguard watch [flags]    serve each consumer's lag to Prometheus, and change nothing
  kclguard check [flags]    try each permission, and change nothing
  kclguard policy [flags]   print the least policy, and call nothing
  kclguard version

Examples:
  kclguard status -stream orders -lease-table orders-app
  kclguard status -lag -json -stream orders -lease-table checkpoints -application billing
  kclguard policy -for status -lag -region us-east-1 -account 111122223333 -stream orders -lease-table orders-app
  kclguard watch -stream orders -lease-table orders-app -listen 127.0.0.1:9464 -interval 30s
  kclguard watch -stream orders -lease-table orders-app -lease-table audit -stream refunds -lease-table refunds-app
  kclguard policy -for watch -region us-east-1 -account 111122223333 -stream orders -lease-table orders-app
  kclguard check -stream orders -lease-table orders-app
  kclguard check -json -strict -require-table -account 111122223333 -stream orders -lease-table orders-app
  kclguard check -library harlow -stream orders -lease-table checkpoints
  kclguard check -stream orders -lease-table orders-app -stream-role arn:aws:iam::444455556666:role/reader
  kclguard policy -region us-east-1 -account 111122223333 -stream orders -lease-table orders-app
  kclguard policy -terraform -region us-east-1 -account 111122223333 -stream orders -lease-table orders-app
  kclguard policy -for stream -region us-east-1 -account 111122223333 -lease-table orders-app \
      -stream arn:aws:kinesis:us-east-1:444455556666:stream/orders

Exit codes of status:
  0  all is well
  1  a shard is unread, or with -lag more than -max-lag behind
  2  the flags are wrong, or it cannot tell

Exit codes of watch:
  0  it has got SIGTERM or SIGINT
  2  the flags are wrong, or it cannot listen

Exit codes of check:
  0  everything needed is allowed
  1  something needed is denied, missing or unusable, or the caller is not of -account;
     with -strict, anything is denied
  2  the flags are wrong, or something needed could not be checked

Credentials, the region and endpoints come from the AWS SDK's usual sources.
`

func main() {
	code, err := run(os.Args[1:], os.Stdout, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "kclguard:", redact.Text(err.Error()))
	}
	os.Exit(code)
}

func run(args []string, stdout, stderr io.Writer) (exitCode int, _ error) {
	switch {
	case len(args) == 0:
		_, _ = io.WriteString(stderr, usage)
		return exitUnchecked, nil
	case slices.Contains([]string{"-h", "-help", "--help", "help"}, args[0]):
		_, _ = io.WriteString(stdout, usage+"\nFor the flags, add -h to a command.\n")
		return exitOK, nil
	case slices.Contains([]string{"version", "-version", "--version"}, args[0]):
		build, _ := debug.ReadBuildInfo() // a module's binary always has it
		_, _ = fmt.Fprintln(stdout, "kclguard", build.Main.Version, build.GoVersion)
		return exitOK, nil
	case !slices.Contains([]string{"status", "watch", "check", "policy"}, args[0]):
		return exitUnchecked, fmt.Errorf("unknown command %q: want status, watch, check, policy or version", args[0])
	}

	o, flags := newFlags(args[0])
	err := flags.Parse(args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		_, _ = fmt.Fprintf(stdout, "%s\nFlags of %s:\n", usage, args[0])
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return exitOK, nil
	case err != nil:
		err = withSuggestion(err, flags)
		o.json = slices.Contains(args, "-json") || slices.Contains(args, "--json") // parsing may have stopped short of it
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	default:
		err = o.finish(args[0], settingsIn(args[1:], flags), stderr)
	}

	if args[0] == "status" {
		return status(o, err, stdout, stderr)
	}
	if args[0] == "check" && !o.printPolicy {
		return check(o, err, stdout)
	}
	if err == nil && args[0] == "watch" {
		err = serveWatch(o, stderr)
	} else if err == nil {
		err = inFlags(printPolicy(o, stdout, stderr))
	}
	if err != nil {
		return exitUnchecked, err
	}
	return exitOK, nil
}
