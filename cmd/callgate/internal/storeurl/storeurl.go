// Package storeurl opens the store that a flag or a setting names.
package storeurl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

const (
	connectTimeout = 5 * time.Second

	memory      = "memory"
	boundOption = "max_per_grant"
)

// variable matches ${NAME}. Any other dollar sign is text, as passwords and paths may have one.
var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// looksLikeURL also matches a mistyped one, which must not become a file named after its password.
var looksLikeURL = regexp.MustCompile(`(?i)://|^\W*rediss?:|^[^/\\]{2,}:[^/\\]*@|^:.*@`)

// errBadURL quotes nothing: in a URL that is wrong, any part may be the password.
var errBadURL = errors.New("a store's URL is redis://[USER:PASSWORD@]HOST[:PORT][/DB][?OPTIONS] or the same with rediss://, " +
	"with special characters in the password percent-encoded; for SQLite give a plain path")

// Open returns the store at a location, and the function that closes it:
//
//   - "memory" is a new memory store.
//   - A redis:// or rediss:// URL is a Redis server, or a node of a cluster. It
//     must answer, and evict no keys. It takes go-redis's options, "prefix" for the
//     keys, and "assume_no_eviction".
//   - Any other text that is no URL is the path of a SQLite file.
//
// Each takes the option max_per_grant, which a path has as its last part:
// counters.db?max_per_grant=1000. ${NAME} stands for an environment variable. No
// error holds a password.
func Open(ctx context.Context, location string) (_ callgate.Store, closeStore func() error, err error) {
	if location, err = expand(location); err != nil {
		return nil, nil, err
	}
	if looksLikeURL.MatchString(location) {
		return openRedis(ctx, strings.TrimSpace(location))
	}
	path, text, hasBound := strings.Cut(location, "?"+boundOption+"=")
	bound, err := parseBound(text, hasBound)
	switch {
	case err != nil:
		return nil, nil, err
	case path == memory:
		return callgate.NewMemoryStore(&callgate.MemoryOptions{MaxPerGrant: bound}), func() error { return nil }, nil
	}
	file, err := sqlitestore.OpenWith(path, &sqlitestore.Options{MaxPerGrant: bound})
	if err != nil {
		return nil, nil, err
	}
	return file, file.Close, nil
}

// OpenExisting is like [Open], but creates no SQLite file.
func OpenExisting(ctx context.Context, location string) (_ callgate.Store, closeStore func() error, err error) {
	if path := Path(location); path != "" {
		if _, err := os.Stat(path); err != nil {
			return nil, nil, err
		}
	}
	return Open(ctx, location)
}

// Path returns the SQLite file that a location names, or "" if it names none.
func Path(location string) string {
	if IsMemory(location) {
		return ""
	}
	return pathOf(location)
}

// IsMemory reports whether a location names a store in the process's own memory.
func IsMemory(location string) bool { return pathOf(location) == memory }

// pathOf returns a location without its option, or "" for a URL or if a variable is not set.
func pathOf(location string) string {
	location, err := expand(location)
	if err != nil || looksLikeURL.MatchString(location) {
		return ""
	}
	path, _, _ := strings.Cut(location, "?"+boundOption+"=")
	return path
}

// Variables returns the names of the environment variables in a location. They may hold secrets.
func Variables(location string) (names []string) {
	for _, match := range variable.FindAllStringSubmatch(location, -1) {
		names = append(names, match[1])
	}
	return names
}

// expand fills in the variables. Those in a URL's user and password are escaped, so they may hold any text.
func expand(location string) (_ string, err error) {
	fill := func(text string, escape bool) string {
		return variable.ReplaceAllStringFunc(text, func(match string) string {
			name := match[2 : len(match)-1]
			value := os.Getenv(name)
			if value == "" {
				err = fmt.Errorf("the environment variable %s is empty or not set", name)
			}
			if escape {
				return url.PathEscape(value)
			}
			return value
		})
	}
	if scheme, rest, ok := strings.Cut(location, "://"); ok {
		at := strings.LastIndex(rest, "@") + 1
		location = fill(scheme, false) + "://" + fill(rest[:at], true) + fill(rest[at:], false)
	} else {
		location = fill(location, false)
	}
	return location, err
}

// parseBound returns the option as a store's MaxPerGrant.
func parseBound(text string, given bool) (int, error) {
	if !given {
		return 0, nil
	}
	bound, err := strconv.Atoi(text)
	if err != nil || bound < 0 {
		return 0, errors.New("the store's option " + boundOption + " must be a whole number, or 0 for no bound")
	}
	return cmp.Or(bound, -1), nil
}

func openRedis(ctx context.Context, location string) (callgate.Store, func() error, error) {
	u, err := url.Parse(location)
	// An "@" after the host means that a password ended it early.
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, nil, errBadURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, errBadURL
	}
	opts := &redisstore.Options{Prefix: query.Get("prefix"), AssumeNoEviction: query.Get("assume_no_eviction") == "true"}
	if opts.MaxPerGrant, err = parseBound(query.Get(boundOption), query.Has(boundOption)); err != nil {
		return nil, nil, err
	}
	for _, own := range []string{"prefix", "assume_no_eviction", boundOption} {
		query.Del(own)
	}
	u.RawQuery = query.Encode()

	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := connect(ctx, u)
	if err == nil {
		store := redisstore.New(client, opts)
		if err = store.Check(ctx); err == nil {
			return store, client.Close, nil
		}
		client.Close()
	}
	return nil, nil, fmt.Errorf("the store at %s://%s: %w", u.Scheme, u.Host, err)
}

// connect returns a client for the server, or for the cluster that it is a node of.
func connect(ctx context.Context, u *url.URL) (redis.UniversalClient, error) {
	// Only a cluster's URL may name more nodes.
	if !u.Query().Has("addr") {
		opts, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		opts.ContextTimeoutEnabled = true
		client := redis.NewClient(opts)
		if err := client.Ping(ctx).Err(); err != nil {
			return nil, errors.Join(err, client.Close())
		}
		if client.ClusterInfo(ctx).Err() != nil {
			return client, nil
		}
		client.Close()
	}
	opts, err := redis.ParseClusterURL(u.String())
	if err != nil {
		return nil, err
	}
	opts.ContextTimeoutEnabled = true
	client := redis.NewClusterClient(opts)
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return client, nil
}
