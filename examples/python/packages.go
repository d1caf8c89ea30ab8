package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
)

//go:embed packages.py
var packagesSource string

type packagesArgs struct {
	Environment string `json:"environment"`
}

type packageList struct {
	Packages []installedPackage `json:"packages"`
}

type installedPackage struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

func (s *service) listPackages(ctx context.Context, args packagesArgs) (list packageList, err error) {
	env, err := s.envs.find(args.Environment)
	if err != nil {
		return list, err
	}
	answer, err := query(ctx, s.files.dir, env.Python, "-I", "-S", "-c", packagesSource)
	if err != nil {
		return list, err
	}
	err = json.Unmarshal(answer, &list.Packages)
	return list, err
}

type installArgs struct {
	Package     string  `json:"package_name"`
	Environment string  `json:"environment"`
	Upgrade     bool    `json:"upgrade"`
	Timeout     seconds `json:"timeout"`
}

func (s *service) installPackage(ctx context.Context, args installArgs) (string, error) {
	requirement, err := s.requirement(args.Package)
	if err != nil {
		return "", err
	}
	env, err := s.envs.find(args.Environment)
	if err != nil {
		return "", err
	}
	// pip runs outside the workspace, where no file can pose as pip or as the package that was approved.
	empty, err := os.MkdirTemp("", "callgate-pip-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(empty)

	pip := []string{"-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--progress-bar=off"}
	if args.Upgrade {
		pip = append(pip, "--upgrade")
	}
	ctx, cancel := args.Timeout.limit(ctx)
	defer cancel()
	cmd := command(ctx, empty, env.Python, append(pip, "--", requirement)...)
	cmd.Env = append(cmd.Env, variables(forPip)...)
	text, err := runToEnd(ctx, cmd)
	if err != nil {
		return "", err
	}
	return withNote(text, fmt.Sprintf("to import it, run code with environment %q", env.Name)), nil
}

const (
	namePattern    = `[A-Za-z0-9][\w.-]*`
	extrasPattern  = `\[ *` + namePattern + `( *, *` + namePattern + `)* *\]`
	versionPattern = ` *(===?|[~!<>]=|[<>]) *\w[\w.*+!-]*`
)

var requirementSyntax = regexp.MustCompile(`^` + namePattern + `(` + extrasPattern + `)?(` + versionPattern + `( *,` + versionPattern + `)*)?$`)

// requirement returns what to give pip for a package name. It is never an
// option, a URL or a path outside the workspace.
func (s *service) requirement(name string) (string, error) {
	name = strings.TrimSpace(name)
	switch {
	case strings.HasSuffix(name, ".whl"):
		return s.files.locate(name)
	case requirementSyntax.MatchString(name):
		return name, nil
	}
	return "", fmt.Errorf(`%q is not a package name: give one name such as "pandas" or "httpx[http2]>=0.27", or the path of a .whl file`, name)
}
