// Package rego lets a guard enforce a policy written in Rego, the language of
// Open Policy Agent. Limits, stores, hiding and approval work as with policy.json.
//
//	package callgate
//
//	allow if input.tool in {"list_customers", "create_charge"}
//
//	deny contains "At most $500." if input.args.amount > 50000
//
//	limits contains {"counter": "calls", "window": "minute", "max": 120}
//
// The input is {"tool", "args", "caller": {"grant", "session", "claims"},
// "annotations"}, without null members and with the schema's defaults. The rules are:
//
//   - allow is required. Anything but true denies.
//   - deny is a set of messages. Any denies, whatever allow says.
//   - ask is a set of messages. Any needs approval.
//   - hide hides the tool if it is true. It is evaluated without args.
//   - limits is a set or an array of limit objects, as in policy.json.
//
// These rules are optional too, and take the objects that policy.json has:
//
//   - callgate_memory declares memory. input.memory then says which names hold anything.
//   - callgate_labels and callgate_remember are sets of labels and of things to remember.
//   - callgate_result has the rules for the call's result.
//
// The rules judge resources and prompts too, with input.resource or input.prompt in
// place of input.tool. A request that the proxy does not know has input.method.
//
// Doubt refuses: a conflict, a built-in's error, a rule of the wrong type, and
// arguments that the handler might read otherwise than the rules do.
package rego

import (
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"
)

// Options configures a [Policy]. Every field is optional.
type Options struct {
	// Package is the package that has the rules. The default is "callgate".
	Package string

	// Name is what "name" is in policy.json: it is used by "scope": "policy" and in events.
	Name string

	// V0 reads the syntax from before OPA 1.0. A bundle's manifest wins over it.
	V0 bool

	// Timeout is how long one evaluation may take. The default is one second.
	Timeout time.Duration

	// AllowBuiltins switches on built-ins that reach outside the process:
	// "http.send", "net.lookup_ip_addr", "opa.runtime", and "json.match_schema"
	// and "json.verify_schema", which follow a $ref into any file.
	AllowBuiltins []string

	// Logger gets the output of print. The default is to drop it.
	Logger *slog.Logger
}

// Load compiles a .rego file, a directory of modules and data files, or a
// bundle (.tar.gz). Its error lists the faults, one a line, as
// file:line:column: what is wrong. The options may be nil.
//
// From a directory it loads every .rego file, and each JSON or YAML file as data at
// the path of its directory. It skips names that start with a dot, and data files
// whose names end in _test. A directory with a .manifest is a bundle. A bundle's
// signatures are not verified. A file may have 8 MiB, and a whole policy 64 MiB.
func Load(path string, opts *Options) (*Policy, error) {
	return load(tree{osFiles{}, filepath.Join}, path, opts)
}

// LoadFS is [Load] for a path in fsys, such as an embed.FS. Its root is ".".
func LoadFS(fsys fs.FS, path string, opts *Options) (*Policy, error) {
	return load(treeOf(fsys), path, opts)
}

// Parse compiles one module. The name is for errors. The options may be nil.
func Parse(name string, src []byte, opts *Options) (*Policy, error) {
	return compile(name, []file{{name: name, path: "policy.rego", text: src}}, opts)
}

func load(t tree, path string, opts *Options) (*Policy, error) {
	files, err := t.read(path)
	if err != nil {
		return nil, err
	}
	return compile(path, files, opts)
}
