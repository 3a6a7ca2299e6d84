// Package interceptor is the smithy-go middleware that turns the calls of Kinesis and DynamoDB clients
// into observations for package detector. It changes no call, no result and no error.
//
// It stands at the end of the Initialize step. There it sees the typed input and one outcome per
// call, after the SDK's retries, on old and new SDKs alike. GetRecords names neither its shard nor,
// as a rule, its stream. The interceptor tells both by following each iterator from GetShardIterator on.
//
// A kclguard.Guard has an interceptor of its own. Use [New] and [Interceptor.Attach] only to do without
// a guard, as package detector's example shows. [DetachAll] hides a call from every interceptor and every guard.
package interceptor
