package diagnosis

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/credsfile"
	"github.com/kclguard/kclguard/internal/errtree"
	"github.com/kclguard/kclguard/internal/redact"
)

// origin is where an error came from, as far as it tells.
type origin struct {
	endpoint, region string
	source           string // of the credentials, if the SDK has told
	file             string // that they were read from, if the guard has told
	credentials      bool   // from fetching credentials, and not from the call itself
}

var (
	signedRegion   = regexp.MustCompile(`/([a-z0-9-]+)/[a-z0-9-]+/aws4_request`)
	credentialText = regexp.MustCompile(`get identity: |failed to (refresh cached|retrieve) credentials`)
)

func originOf(call detector.Call, err error) (o origin) {
	if err == nil {
		return o
	}
	// The SDK turns to another service than the one called only for credentials.
	_, o.credentials = errtree.Find(err, func(e *smithy.OperationError) bool { return !strings.EqualFold(e.ServiceID, call.Service) })
	o.credentials = o.credentials || credentialText.MatchString(err.Error())

	maybeFromFile, _ := errtree.Find(err, func(credsfile.Error) bool { return true })

	type answered interface {
		error
		HTTPResponse() *smithyhttp.Response
	}
	_, _ = errtree.Find(err, func(e answered) bool {
		if resp := e.HTTPResponse(); resp != nil && resp.Response != nil && resp.Request != nil {
			authorization := resp.Request.Header.Get("Authorization")
			o.endpoint, o.region = endpointOf(resp.Request.URL), capture(signedRegion, authorization)
			o.file = redact.Text(maybeFromFile.FileOf(authorization))
			o.source = sourceOf(resp.Request.Header.Get("User-Agent"))
		}
		return o.endpoint != ""
	})
	if failed, found := errtree.Find(err, func(*url.Error) bool { return true }); found {
		address, _ := url.Parse(failed.URL)
		o.endpoint = cmp.Or(o.endpoint, endpointOf(address))
	}
	return o
}

const sharedFiles = "a profile in the shared files"

// The SDK lists the features that a call used in its user agent, each as a short code. Of
// those for credentials, the more particular come first here.
var (
	features = regexp.MustCompile(`(?:^| )m/(\S+)`)
	sources  = []struct{ codes, name string }{
		{"i", "an assumed role"},
		{"h k q", "a web identity token"},
		{"r s t u", "IAM Identity Center (SSO)"},
		{"AC AD", "a session of aws login"},
		{"v w", "a credential process"},
		{"g", "environment variables"},
		{"n", sharedFiles},
		{"z", "the container's credentials endpoint"},
		{"0", "the instance's metadata service"},
		{"e", "the program's own code"},
	}
)

func sourceOf(userAgent string) string {
	used := strings.Split(capture(features, userAgent), ",")
	for _, source := range sources {
		if slices.ContainsFunc(used, func(feature string) bool { return slices.Contains(strings.Fields(source.codes), feature) }) {
			return source.name
		}
	}
	return ""
}

// endpointOf leaves out the user, the path and the query, which may hold secrets.
func endpointOf(address *url.URL) string {
	if address == nil || address.Host == "" {
		return ""
	}
	return redact.Text(address.Scheme + "://" + address.Host)
}
