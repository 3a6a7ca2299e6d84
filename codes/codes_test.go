package codes_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
)

func coded(code string) error { return &smithy.GenericAPIError{Code: code} }

func wrap(err error, levels int) error {
	for range levels {
		err = fmt.Errorf("wrapped: %w", err)
	}
	return err
}

func TestTenCodesAreTerminal(t *testing.T) {
	for kind, list := range map[codes.Kind][]string{
		codes.Permission:  {"AccessDeniedException", "AccessDenied"},
		codes.Credentials: {"UnrecognizedClientException", "InvalidClientTokenId", "InvalidSignatureException", "SignatureDoesNotMatch"},
		codes.KMS:         {"KMSAccessDeniedException", "KMSNotFoundException", "KMSOptInRequired", "KMSDisabledException"},
	} {
		t.Run(string(kind), func(t *testing.T) {
			for _, code := range list {
				assert.Equal(t, codes.Class{Code: code, Kind: kind}, codes.Default().Classify(coded(code)))
			}
		})
	}
	assert.Len(t, codes.Default(), 10)
}

func TestSelfHealingCodesAndNearMissesAreNotTerminal(t *testing.T) {
	for _, code := range []string{
		"ExpiredTokenException", "ExpiredToken", "ThrottlingException", "KMSThrottlingException",
		"ProvisionedThroughputExceededException", "KMSInvalidStateException",
		"AccessDeniedForDependencyException", "accessdenied", "AccessDenied ", "OptInRequired",
	} {
		t.Run(code, func(t *testing.T) {
			assert.Equal(t, codes.Class{Code: code}, codes.Default().Classify(coded(code)))
		})
	}
}

func TestAnErrorWithoutACodeIsNotTerminalWhateverItSays(t *testing.T) {
	for _, err := range []error{nil, errors.New("AccessDeniedException"), &smithy.GenericAPIError{Message: "AccessDenied"}} {
		t.Run(fmt.Sprint(err), func(t *testing.T) {
			assert.Zero(t, codes.Default().Classify(err))
		})
	}
}

func TestATerminalCodeIsFoundBehindOtherCodes(t *testing.T) {
	err := wrap(errors.Join(errors.New("plain"), coded("ThrottlingException"), wrap(coded("AccessDenied"), 3), coded("KMSOptInRequired")), 2)
	assert.Equal(t, codes.Class{Code: "AccessDenied", Kind: codes.Permission}, codes.Default().Classify(err))
	assert.Equal(t, codes.Class{Code: "ThrottlingException"}, codes.Set{}.Classify(err))
}

func TestTheSearchStopsAfter32Levels(t *testing.T) {
	assert.True(t, codes.Default().Classify(wrap(coded("AccessDenied"), 32)).Terminal())
	assert.False(t, codes.Default().Classify(wrap(coded("AccessDenied"), 33)).Terminal())
}

type cycleError struct{}

func (cycleError) Error() string     { return "cycle" }
func (e cycleError) Unwrap() []error { return []error{e, e, e} }

func TestTheSearchEndsOnABranchingCycle(t *testing.T) {
	assert.Zero(t, codes.Default().Classify(cycleError{}))
}

func TestValidateNamesTheBadEntry(t *testing.T) {
	require.NoError(t, codes.Default().Validate())
	require.ErrorContains(t, codes.Set{"Nope": "fatal"}.Validate(), `"Nope" has the unknown kind "fatal"`)
	require.ErrorContains(t, codes.Set{"": codes.KMS}.Validate(), "empty")
}
