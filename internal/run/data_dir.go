package run

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/summaryctl/summaryctl/internal/database"
)

// lockDataDir locks the given folder, or else the first free default one, so that a standby needs no setting.
func lockDataDir(given string, address database.Address) (*flock.Flock, error) {
	for n := 1; ; n++ {
		dir := given
		if given == "" {
			cache, err := os.UserCacheDir()
			if err != nil {
				return nil, fmt.Errorf("%w; set --data-dir", err)
			}
			dir = filepath.Join(cache, "summaryctl", fmt.Sprintf("%.6x-%d", sha256.Sum256([]byte(address.String())), n))
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("%w; set --data-dir to a folder that this user may write", err)
		}
		lock := flock.New(filepath.Join(dir, "summaryctl.lock"))
		switch got, err := lock.TryLock(); {
		case err != nil:
			return nil, fmt.Errorf("lock the data directory: %w; set --data-dir to a folder that this user may write", err)
		case got:
			return lock, nil
		case given != "":
			return nil, fmt.Errorf("the data directory %s is in use by another summaryctl run; give a standby a --data-dir of its own", dir)
		}
	}
}
