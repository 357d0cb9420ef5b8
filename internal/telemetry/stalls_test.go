package telemetry

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOverlappingTransactionsLeaveNoGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRecorder(t, Config{})
		a, b := r.Open(ConnInfo{PID: 1}), r.Open(ConnInfo{PID: 2})
		expect := func(open, idle int, oldest, longestIdle, noGap float64) {
			t.Helper()
			got := r.Transactions()
			if got.Open != open || got.Idle != idle || got.OldestMS != oldest || got.LongestIdleMS != longestIdle || got.NoGapMS != noGap {
				t.Errorf("got %+v", got)
			}
		}

		time.Sleep(time.Minute)
		a.Busy(Query{}, time.Now())
		time.Sleep(time.Second)
		a.Ready('T', time.Now())
		time.Sleep(2 * time.Second)
		b.Busy(Query{}, time.Now())
		expect(2, 1, 3000, 2000, 3000)

		a.Busy(Query{}, time.Now())
		a.Ready('I', time.Now())
		b.Ready('E', time.Now())
		time.Sleep(time.Second)
		expect(1, 1, 1000, 1000, 4000)
		if got := r.Transactions().Oldest[0]; got.PID != 2 || got.State != StateFailed {
			t.Errorf("got %+v", got)
		}

		b.Close()
		b.Busy(Query{}, time.Now()) // the relay's other goroutine may be late
		expect(0, 0, 0, 0, 0)
		a.Busy(Query{}, time.Now())
		time.Sleep(time.Second)
		expect(1, 0, 1000, 0, 1000)
	})
}
