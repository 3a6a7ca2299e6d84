package diagnosis

import "github.com/kclguard/kclguard/codes"

// entry is a cause and its remedy. It applies if every field that is set matches.
// The words in braces are filled in by [facts.fill].
type entry struct {
	kind    codes.Kind
	code    pattern // the whole code
	message pattern // some part of the message
	service string
	target  pattern
	when    func(*facts) bool

	remedy string
	more   bool // the next entry that applies adds to it
}

const (
	notFound  = "ResourceNotFoundException"
	throttled = "ProvisionedThroughputExceededException|ThrottlingException|Throttling|LimitExceededException|RequestLimitExceeded"
)

// catalogue is searched from the top, so the particular comes before the general.
var catalogue = []entry{
	// Credentials that are old, absent or cannot be fetched.
	{code: is("ExpiredToken(Exception)?"), when: (*facts).fromCredentials,
		remedy: "The token with which the consumer asks for credentials has expired. Check that its source credentials are refreshed, or that its web identity token file is read again."},
	{code: is("ExpiredToken(Exception)?"), when: (*facts).fromFile,
		remedy: "The session token has expired. It came from {file}, and the SDK does not read that file again. Put a new token there, and restart the process. " +
			"To do without restarts, give the profile a credential_process or a role, whose credentials the SDK renews."},
	{code: is("ExpiredToken(Exception)?"), remedy: expiredRemedy},
	{message: has(`cached SSO token is expired|SSO session has expired`),
		remedy: "The IAM Identity Center session has expired. Run aws sso login. For a service, use the credentials of a role, which renew themselves."},
	{message: has(`(load|validate) login token|login session`),
		remedy: "The profile's session of aws login is missing or has expired. Run aws login. For a service, use the credentials of a role, which renew themselves."},
	{message: has(`EKS does not have permissions to assume`),
		remedy: "EKS Pod Identity could not issue credentials. The trust policy of the service account's role must allow sts:AssumeRole and sts:TagSession for pods.eks.amazonaws.com."},
	{code: is("InvalidIdentityToken"), message: has(`OpenIDConnect provider`),
		remedy: "The role's account does not know the issuer of the web identity token. Register the cluster's OIDC provider in IAM, and name it in the role's trust policy."},
	{code: is("InvalidIdentityToken|IDPCommunicationError|IDPRejectedClaim"),
		remedy: "STS could not verify the web identity token, and issued no credentials. If this does not pass, check the token's audience, and that STS can reach the identity provider's keys."},
	{code: is("RegionDisabledException"),
		remedy: "STS is not activated in this region for the account, so it issues no credentials. Activate it in IAM's account settings, or ask STS in another region."},
	{code: is("MissingAuthenticationToken(Exception)?"),
		remedy: "The request was not signed. Give the client credentials, and check that no proxy removes the Authorization header."},
	{code: is("IncompleteSignature(Exception)?"),
		remedy: "The request's signature is malformed. Look for a space, a quote or a line break in the credentials or the region, and for a proxy that rewrites headers."},
	{message: has(`no EC2 IMDS role found|ec2imds|static credentials are empty`),
		remedy: "The SDK found no credentials in the environment, the shared files, the container or the instance's metadata service. Give the process a role: " +
			"a service account's on Kubernetes, a task role on ECS, or an instance profile on EC2, whose metadata hop limit must be 2 for a container."},

	// Advice that must come before any that widens a role.
	{when: (*facts).hasMachineRole, more: true,
		remedy: "The process has the role of its EC2 instance, as the session's name shows. In a pod, that usually means that its service account is not in effect: " +
			"check serviceAccountName and the account's role annotation or Pod Identity association, and restart the pod. Go on only if the instance's role is meant. "},

	{kind: codes.Permission, when: (*facts).blockedByPolicy, remedy: "{change policy}{accounts}"},
	{kind: codes.Permission, remedy: "Grant {action} on {resource} to {grantee}.{index}{accounts}{statement}"},

	{kind: codes.AssumeRole, more: true, remedy: "The consumer could not get its credentials, so {service} permissions are not the cause. "},
	{kind: codes.AssumeRole, when: (*facts).blockedByPolicy, remedy: "{change policy} The role's trust policy must also trust the caller, with the ExternalId that it sends, if any."},
	{kind: codes.AssumeRole, message: has(`sts:AssumeRoleWith`), // the caller has no IAM identity to grant anything to
		remedy: "Fix the trust policy of {resource}: it must allow {action} for the consumer's identity provider, audience and subject."},
	{kind: codes.AssumeRole,
		remedy: "Fix the trust policy of {resource} so that it trusts {grantee}, and grant that caller {action} on the role. If the trust policy asks for an ExternalId, the consumer must send the same one."},

	{kind: codes.Clock, remedy: "Fix the host's clock: it is too far from AWS's for a signature to be accepted. Check its time synchronization (NTP)."},
	{kind: codes.Credentials, message: has(`scoped to a valid region`),
		remedy: "Correct the region: the request was signed for another region than its endpoint's. Check AWS_REGION and any custom endpoint.{sent to}"},
	{kind: codes.Credentials,
		remedy: "Correct the credentials: AWS does not know the access key, or its secret or session token is wrong. Check whether the key was deactivated, deleted or rotated.{source} " +
			"The intended profile may not be in effect: keys in the environment win over AWS_PROFILE. " +
			"A key that is meant for an emulator or for another partition looks the same, so check the endpoint and the region too.{sent to} No policy change will help."},

	// A KMS key that nobody can use, or that the consumer may not.
	{code: is("KMSDisabledException"), remedy: disabledKeyRemedy},
	{code: is("ValidationException"), message: has(`KMS key disabled`), remedy: disabledKeyRemedy + " DynamoDB archives a table whose key is out of reach for seven days."},
	{code: is("KMSInvalidStateException"), remedy: keyStateRemedy},
	{code: is("ValidationException"), message: has(`KMSInvalidStateException|pending deletion`), remedy: keyStateRemedy},
	{code: is("KMSNotFoundException"),
		remedy: "KMS cannot find {key}. Check that it exists in this region, and encrypt with a key that does. Records under a deleted key cannot be read."},
	{code: is("KMSOptInRequired"), remedy: "Subscribe the account to AWS KMS, which it needs in order to use {key}."},
	{code: is("KMSThrottlingException"),
		remedy: "KMS throttles the use of {key}. Raise the account's quota for symmetric cryptographic operations in Service Quotas, or find what else uses it up."},
	{kind: codes.KMS, code: is(".*AccessDenied.*"), when: (*facts).blockedByPolicy, remedy: "{change policy}{accounts}"},
	{kind: codes.KMS, code: is(".*AccessDenied.*"),
		remedy: "Grant {action} on {key} to {grantee}, and check that the key exists and that its key policy allows this.{accounts}{statement}"},
	{kind: codes.KMS, remedy: "Check the state and the key policy of {key}."},

	// Things that are not there.
	{code: is(notFound), target: has(`/index/`), remedy: missingIndexRemedy},
	{code: is("ValidationException"), message: has(`does not have the specified index`), remedy: missingIndexRemedy},
	{code: is(notFound), service: "DynamoDB",
		remedy: "The table {name} was not found in {place}. Check its name, the region, and which account the credentials belong to. If it was deleted, restore it from a backup if you have one. Otherwise restart the consumer: the KCL creates it again, without the checkpoints."},
	{code: is(notFound), when: (*facts).aboutConsumer,
		remedy: "The fan-out consumer {consumer}of stream {name} was not found in {place}. Register it (aws kinesis register-stream-consumer). One that is registered again has a new ARN, so update the ARN and restart the worker."},
	{code: is(notFound), message: has(`\bShard shardId-`),
		remedy: "The shard does not exist in stream {name}, in {place}. Check the shard's ID. It may also have passed the retention. " +
			"If the stream was created again, the lease table holds the old stream's shards: give the consumer a new table, and keep the old one."},
	{code: is(notFound),
		remedy: "The stream {name} was not found in {place}. Check its name, the region and the account. A name is looked up in the caller's own account, so a stream in another one needs its ARN, or credentials of that account."},
	{kind: codes.Missing, remedy: "Something that the call needs does not exist in {place}. Check the name of {resource}, the region and the account."},
	{kind: codes.Expired, remedy: expiredRemedy},

	// A lease table that does not fit.
	{code: is("ValidationException"), service: "DynamoDB", message: has(`Missing the key|key element does not match|Type mismatch for key|missed key schema element|number of conditions on the keys`),
		remedy: "The key schema of table {name} is not the one that the consumer uses. The Go KCL needs a partition key ShardID of type string, and no sort key. " +
			"A key cannot be changed, and the table may be another application's: give the consumer a table name of its own, and let it create the table."},
	{code: is("InvalidArgumentException|ValidationException"), service: "Kinesis", message: has(`Must either specify|(?i)sequenceNumber' failed to satisfy`),
		remedy: "The request for an iterator is malformed: its sequence number is missing or no number, or does not go with its type. " +
			"Have the consumer open a shard that has no checkpoint at TRIM_HORIZON, and open none after a mark such as SHARD_END. Leave the checkpoints as they are."},
	{code: is("InvalidArgumentException|ValidationException"), service: "Kinesis", message: has(`(?i)starting ?sequence ?number`),
		remedy: "The checkpoint is not from stream {name} as it is now, or not from this shard. Perhaps the stream was created again, or its lease table is shared with another stream's consumer. " +
			"kclguard status shows which checkpoints fit. If none does, give this consumer a lease table of its own, and keep the old one. It then starts from its initial position."},
	{code: is("ExpiredIteratorException"),
		remedy: "A shard iterator lasts five minutes, and the consumer used an older one. Process smaller batches, or get a new iterator after this error."},

	// Throttling.
	{code: is(throttled), when: (*facts).fromCredentials, remedy: "The source of the credentials throttles its callers. Cache the credentials (aws.NewCredentialsCache), and share them between clients."},
	{code: is("RequestLimitExceeded"),
		remedy: "The account has reached its throughput quota for {service} in this region, so more capacity for {name} will not help. Raise the quota in Service Quotas, or find what else uses it up."},
	{code: is("LimitExceededException"), service: "DynamoDB",
		remedy: "The account has too many tables, or too many operations on tables under way at once. It is not about a table's capacity. Try again once they have ended, or raise the quota in Service Quotas."},
	{code: is("LimitExceededException"),
		remedy: "A limit on calls such as {operation}, or on a stream's fan-out consumers, is exceeded. It is not about a shard's capacity. " +
			"Make the call less often, as with a longer shard sync interval, or deregister consumers that are no longer used. See Service Quotas."},
	{code: is("Throttling(Exception)?"), service: "DynamoDB", when: (*facts).managesTable,
		remedy: "DynamoDB limits how often an account may make calls such as {operation}, whatever a table's capacity. Make the call less often, and start fewer workers at once."},
	{code: is("Throttling(Exception)?"), service: "DynamoDB",
		remedy: "DynamoDB throttles table {name}, and the message may say why. If the table is on-demand, raise its maximum throughput or its warm throughput. If it is not, switch it to on-demand, or raise its capacity."},
	{code: is("Throttling(Exception)?"), remedy: "{service} throttles the rate of {operation}. Make the call less often, and retry it with a backoff."},
	{code: is(throttled), service: "DynamoDB",
		remedy: "DynamoDB throttles table {name}. Switch it to on-demand capacity, or raise its provisioned capacity: the Go KCL creates its table with 10 write units, and writes to each lease every few seconds."},
	{code: is(throttled),
		remedy: "Kinesis throttles stream {name}. A shard allows five reads and 2 MB a second to all its polling consumers together. Call less often, add shards, or use enhanced fan-out."},

	{code: is("ResourceInUseException"), service: "DynamoDB",
		remedy: "The table {name} exists already, or is being created. If a peer that started at the same moment has created it, start the worker again, as Supervise does by itself. " +
			"If this comes again, check why DescribeTable fails: the Go KCL takes any error for a missing table."},
	{code: is("ResourceInUseException"), service: "Kinesis",
		remedy: "The stream or its fan-out consumer is not active, or another process subscribes to the same shard under the same consumer. Give each application a fan-out consumer of its own."},
	{code: is("SubscriptionRequiredException|OptInRequired"),
		remedy: "The account is not signed up for the service. Complete its activation, check its payment method, and enable the region if it is an opt-in one."},
	{code: is("InternalServerError|InternalFailure(Exception)?|ServiceUnavailable(Exception)?"),
		remedy: "The fault is on AWS's side, and should pass. If it lasts, check the AWS Health Dashboard, and give AWS Support the request ID."},

	// No answer, or not one of AWS's.
	{when: (*facts).fromCredentials,
		remedy: "The SDK could not get credentials, so the call was not sent. The message names the provider that failed: check its configuration, and that its endpoint can be reached."},
	{message: has(`x509:|tls: `),
		remedy: "The TLS connection to {endpoint} failed. Check that the image has CA certificates, and that those of any proxy are among them (AWS_CA_BUNDLE)."},
	{message: has(`request send failed|dial tcp|no such host|has had no answer|deadline exceeded|i/o timeout`),
		remedy: "The consumer cannot reach {endpoint}, or gets no answer from it. Check the region and any custom endpoint, DNS, the proxy settings, and the route: " +
			"a NAT gateway or a VPC endpoint, with its security group. Give the HTTP client a timeout, so that a lost call ends."},
	{code: is("|UnknownError"), message: has(`StatusCode: [45]\d\d`),
		remedy: "The answer from {endpoint} is not in {service}'s format. A proxy or a firewall may have sent it, or the endpoint may be another service's. Check the endpoint and the proxy settings."},
}

const (
	expiredRemedy = "The session token has expired. Use a credentials provider that refreshes it, such as the SDK's own for a role. Credentials that were copied into the environment are never renewed. " +
		"If a provider does refresh it, then the refresh is failing, which recent SDKs hide: check the source credentials, and the role's trust policy."
	disabledKeyRemedy  = "Enable {key}: it is disabled (aws kms enable-key)."
	missingIndexRemedy = "The index {index name}of table {name} was not found in {place}. KCL 3.x creates it with dynamodb:UpdateTable: check that this is granted on the lease table, and that the table exists."
	keyStateRemedy     = "Check the state of {key} (aws kms describe-key). If it is pending deletion, cancel the deletion (aws kms cancel-key-deletion) and then enable the key (aws kms enable-key), " +
		"since cancelling leaves it disabled. If it is pending import, import its key material. If it is unavailable, connect its custom key store again."
)
