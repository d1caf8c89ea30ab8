package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/core/syntax"
)

// openInputs opens each path, or takes stdin for -.
func openInputs(cmd *cobra.Command, paths []string) (inputs []io.Reader, closeAll func(), _ error) {
	var files []*os.File
	closeAll = func() {
		for _, file := range files {
			file.Close()
		}
	}
	for _, path := range paths {
		if path == "-" {
			inputs = append(inputs, cmd.InOrStdin())
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			closeAll()
			return nil, nil, err
		}
		inputs, files = append(inputs, file), append(files, file)
	}
	return inputs, closeAll, nil
}

// readGiven reads what is given as text, as @FILE, or as - for stdin. The name is for errors.
func readGiven(cmd *cobra.Command, name, given string) (_ string, src []byte, err error) {
	if path, ok := strings.CutPrefix(given, "@"); ok {
		src, err = syntax.Read(path)
		return path, src, err
	}
	if given == "-" {
		src, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), syntax.MaxSize+1))
		return name, src, err
	}
	return name, []byte(given), nil
}

// readObject is readGiven for a JSON object.
func readObject(cmd *cobra.Command, name, given string) (object syntax.Node, err error) {
	name, src, err := readGiven(cmd, name, given)
	if err != nil {
		return object, err
	}
	object, err = syntax.Parse(name, src)
	switch {
	case err != nil && string(src) == given && !strings.Contains(given, `"`):
		err = errors.Join(err, errors.New(`want an object such as '{"key": "value"}'; if the shell drops the quotes, use @FILE`))
	case err == nil && object.Kind() != syntax.Map:
		err = fmt.Errorf("%s must be a JSON object, not %s", name, object.Kind())
	}
	return object, err
}

// readClaims reads what --claims gives.
func readClaims(cmd *cobra.Command, given string) (map[string]any, error) {
	object, err := readObject(cmd, "--claims", given)
	if err != nil {
		return nil, err
	}
	claims := object.Any().(map[string]any)
	return claims, object.Err()
}

// isSameFile reports whether two paths lead to one file that exists.
func isSameFile(path, other string) bool {
	a, errA := os.Stat(path)
	b, errB := os.Stat(other)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
