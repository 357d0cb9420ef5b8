package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

const labelWidth = 17

// The data arrives in a moment and nearly all the time goes into checking keys, so bytes sent
// would say nothing. A check locks its parent row, and that shows in the row's xmax.
const checkedMilestones = `
	SELECT count(*) FROM customers
	WHERE id = ANY ($1) AND xmax = (SELECT backend_xid FROM pg_stat_activity WHERE pid = $2)`

// showProgress follows the load of a backend until stop is called. It uses d.admin meanwhile.
func (d *demo) showProgress(ctx context.Context, label string, pid uint32) (stop func()) {
	show, erase := d.progressLines(label)
	if d.Terminal {
		show, erase = d.progressBar(label)
	}
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
			var checked int
			if d.admin.QueryRow(ctx, checkedMilestones, d.data.milestones, pid).Scan(&checked) != nil {
				return // the load will report what went wrong
			}
			if checked > 0 { // it is also zero once the load has committed
				show(100 * checked / len(d.data.milestones))
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
		erase()
	}
}

func (d *demo) progressBar(label string) (show func(percent int), erase func()) {
	bar := progressbar.NewOptions(100,
		progressbar.OptionSetWriter(d.Out),
		progressbar.OptionSetDescription(fmt.Sprintf("  %-*s", labelWidth, label)),
		progressbar.OptionSetWidth(30),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish())
	return func(percent int) { _ = bar.Set(percent) }, func() { _ = bar.Finish() }
}

// progressLines suits a log: a plain line every two seconds.
func (d *demo) progressLines(label string) (show func(percent int), erase func()) {
	last := time.Now()
	return func(percent int) {
		if time.Since(last) >= 2*time.Second {
			last = time.Now()
			d.say("  %-*s %d%% of the keys checked", labelWidth, label, percent)
		}
	}, func() {}
}
