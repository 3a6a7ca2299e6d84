package snippets

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const surroundings = "testdata/surroundings.go"

var (
	fence  = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	quoted = regexp.MustCompile(`"(.+)"`)
)

// compiler type-checks pages against the packages that the surroundings import.
type compiler struct {
	t        *testing.T
	files    *token.FileSet
	importer types.Importer
	header   string // the surroundings' package clause and imports
}

func newCompiler(t *testing.T) *compiler {
	imports, _, _ := strings.Cut(read(t, surroundings), "\n)\n")
	list := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	for _, path := range quoted.FindAllStringSubmatch(imports, -1) {
		list = append(list, path[1])
	}
	listing, err := exec.Command("go", list...).Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listing)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}

	c := &compiler{t: t, files: token.NewFileSet(), header: imports + "\n)\n"}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	return c
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// check returns how many snippets a page has, and what is wrong with them.
func (c *compiler) check(name, page string) (snippets int, faults []error) {
	around, err := parser.ParseFile(c.files, surroundings, nil, 0)
	require.NoError(c.t, err)
	files := []*ast.File{around}
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		snippets++
		line := strings.Count(page[:at[2]], "\n") + 1
		file, err := c.parse(fmt.Sprintf("//line %s:%d\n%s", name, line, page[at[2]:at[3]]))
		if err != nil {
			faults = append(faults, err)
			continue
		}
		files = append(files, file)
	}

	config := types.Config{Importer: c.importer, Error: func(err error) {
		if !unused.MatchString(err.Error()) {
			faults = append(faults, err)
		}
	}}
	_, _ = config.Check("page", c.files, files, nil) // Error has had each
	return snippets, faults
}

// unused is what a fragment cannot help.
var unused = regexp.MustCompile(`(declared|imported( as \w+)?) and not used`)

// parse takes a snippet for declarations, or else for statements. Those may return an error, or continue a loop.
func (c *compiler) parse(snippet string) (*ast.File, error) {
	if file, err := parser.ParseFile(c.files, "", c.header+snippet, 0); err == nil {
		return file, nil
	}
	return parser.ParseFile(c.files, "", c.header+"func _() error {\nfor {\n"+snippet+"}\n}\n", 0)
}

func pages(t *testing.T) (paths []string) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		matches, err := filepath.Glob("../../../" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, matches)
		paths = append(paths, matches...)
	}
	return paths
}

func TestEverySnippetCompiles(t *testing.T) {
	c, total := newCompiler(t), 0
	for _, page := range pages(t) {
		snippets, faults := c.check(page, read(t, page))
		assert.Empty(t, faults, "%v", faults)
		total += snippets
	}
	assert.Positive(t, total)
}

func TestASnippetThatIsOutOfDateIsFound(t *testing.T) {
	c := newCompiler(t)
	for snippet, want := range map[string]string{
		`kclguard.New(kclguard.Config{Steam: "orders"})`: "page.md:4: unknown field Steam",
		`return guard.Run(ctx)`:                          "not enough arguments",
		`func consume() {`:                               "expected",
	} {
		_, faults := c.check("page.md", "1. Do this:\n\n   ```go\n   "+snippet+"\n   ```\n")
		assert.Contains(t, fmt.Sprint(faults), want)
	}
}
