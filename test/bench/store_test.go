package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

const storeLargestMax = 9_000_000_000 * callgate.Unit

// storeCall charges one grant's counter of that kind for a minute, and a fixed one for
// a day. With Sliding that is the workload. Its clock moves fast enough for every call to fit.
func storeCall(ctx context.Context, backend callgate.Store, kind callgate.Kind, maximum callgate.Amount) func() error {
	r := storeWorkload()
	r.Charges[0].Key.Kind, r.Charges[0].Max, r.Charges[0].Burst = kind, maximum, maximum
	pace := max(70*time.Second/time.Duration(maximum/callgate.Unit), time.Millisecond)
	return func() error {
		r.Time = r.Time.Add(pace)
		binary.LittleEndian.PutUint64(r.ID[:], uint64(r.Time.UnixMicro()))
		receipt, err := backend.Reserve(ctx, r)
		if err == nil && !receipt.Admitted {
			return fmt.Errorf("refused: %+v", receipt)
		}
		return err
	}
}

func storeSQLite(b *testing.B) callgate.Store {
	backend, err := sqlitestore.Open(filepath.Join(b.TempDir(), "counters.db"))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { backend.Close() })
	return backend
}

var storeKinds = []callgate.Kind{callgate.Fixed, callgate.Sliding, callgate.Bucket}

func BenchmarkStoreRedis(b *testing.B) {
	client := redistest.Start(b).Client()
	peer, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: 1000, Burst: 1e9, Period: time.Minute}
	for _, kind := range storeKinds {
		b.Run(string(kind), func(b *testing.B) {
			ctx := b.Context()
			race(b, 50,
				contender{"ping", func() error { return client.Ping(ctx).Err() }},
				contender{"callgate", storeCall(ctx, redisstore.New(client, nil), kind, storeLargestMax)},
				contender{"redis_rate", func() error {
					for _, key := range []string{"calls", "spend"} {
						if result, err := peer.Allow(ctx, key, limit); err != nil || result.Allowed != 1 {
							return fmt.Errorf("got %+v: %w", result, err)
						}
					}
					return nil
				}},
			)
		})
	}
}

func BenchmarkStoreSQLite(b *testing.B) {
	for _, kind := range storeKinds {
		b.Run(string(kind), func(b *testing.B) {
			race(b, 50,
				contender{"bare", storeBareTransaction(b)},
				contender{"callgate", storeCall(b.Context(), storeSQLite(b), kind, storeLargestMax)},
			)
		})
	}
}

// storeBareTransaction adds to two rows, with the store's driver and settings.
func storeBareTransaction(b *testing.B) func() error {
	conn, err := sqlite3.OpenFlags(filepath.Join(b.TempDir(), "bare.db"), sqlite3.OPEN_READWRITE|sqlite3.OPEN_CREATE)
	if err == nil {
		b.Cleanup(func() { conn.Close() })
		err = conn.Exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
			CREATE TABLE counters (key TEXT PRIMARY KEY, n INTEGER) WITHOUT ROWID;
			INSERT INTO counters VALUES ('calls', 0), ('spend', 0)`)
	}
	if err != nil {
		b.Fatal(err)
	}
	var statements []*sqlite3.Stmt
	for _, text := range []string{
		"BEGIN IMMEDIATE", "UPDATE counters SET n = n + 1 WHERE key = 'calls'", "UPDATE counters SET n = n + 1 WHERE key = 'spend'", "COMMIT",
	} {
		stmt, _, err := conn.Prepare(text)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { stmt.Close() })
		statements = append(statements, stmt)
	}
	return func() error {
		for _, stmt := range statements {
			if err := stmt.Exec(); err != nil {
				return err
			}
		}
		return nil
	}
}

// BenchmarkStoreMax shows that a sliding counter takes no longer for a larger max.
func BenchmarkStoreMax(b *testing.B) {
	for name, newStore := range map[string]func(*testing.B) callgate.Store{
		"sqlite": storeSQLite,
		"redis":  func(b *testing.B) callgate.Store { return redisstore.New(redistest.Start(b).Client(), nil) },
	} {
		b.Run(name, func(b *testing.B) {
			race(b, 50,
				contender{"max100", storeCall(b.Context(), newStore(b), callgate.Sliding, 100*callgate.Unit)},
				contender{"max9e9", storeCall(b.Context(), newStore(b), callgate.Sliding, storeLargestMax)},
			)
		})
	}
}
