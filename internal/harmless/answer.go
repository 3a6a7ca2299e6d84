package harmless

import (
	"regexp"

	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/errtree"
)

var (
	namesShard  = regexp.MustCompile(`(?i)\bshard`)
	namesParent = regexp.MustCompile(`(?i)stream|consumer`)
)

// OnlyTheShardIsMissing reports whether a subscription to [NoSuchShard] was allowed.
func OnlyTheShardIsMissing(err error) bool {
	_, found := errtree.Find(err, func(e smithy.APIError) bool {
		return e.ErrorCode() == api.NotFound && (namesShard.MatchString(e.ErrorMessage()) || !namesParent.MatchString(e.ErrorMessage()))
	})
	return found
}
