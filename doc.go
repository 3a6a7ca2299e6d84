// Package kclguard reports every shard of a Kinesis consumer that does not move, stops
// a consumer that AWS has locked out, and says what to fix.
//
// A Kinesis Client Library worker that has stopped working usually loops or goes quiet
// while the process looks healthy. A [Guard] watches the worker's SDK clients. A shard
// that is unread, hung or behind makes [Guard.Status] degraded, and so does a short
// outage. Once a call that the worker cannot do without has stayed denied, the worker is
// stopped with a [*Failure].
//
// [Guard.Supervise] then resumes when access is back, and is the recommended way to run
// a worker. [Guard.Run] is the exception, for a process that should exit.
// [Func] makes a worker of a consumer that is no KCL. The guard makes AWS calls of its
// own only while something is wrong, and [Config.DisableProbes] turns those off.
package kclguard
