package api

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
	"weir/internal/wake"
)

func TestSitesHave2SecondsInAllToTellTheirActivity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sites, takes := []string{"in-time", "late"}, map[string]time.Duration{"in-time": 2*time.Second - time.Millisecond, "late": 2*time.Second + time.Millisecond}
		for i := range 1000 { // more than are asked at once
			sites = append(sites, fmt.Sprint("silent-", i))
			takes[sites[len(sites)-1]] = time.Hour
		}
		began := time.Now()
		_, answered := askActivity(t.Context(), activityQuery{}, sites, func(ctx context.Context, site string, _ question) []reply {
			if wake.After(ctx, takes[site]) != nil {
				return nil
			}
			return []reply{{}}
		})
		testkit.Equal(t, "the wait", time.Since(began), 2*time.Second)
		testkit.Equal(t, "those that answered", fmt.Sprint(answered), "map[in-time:true]")
	})
}
