package engine

import (
	"strconv"
	"testing"
	"time"
)

func TestASetRefusalIsBounded(t *testing.T) {
	e, key, now := New(Config{}), roleKey{"shop", "loader"}, time.Now()
	e.setRefusals.Add(key, now)
	if !e.wasRefusedSet(key, now.Add(setRefusalRest-time.Second)) || e.wasRefusedSet(key, now.Add(setRefusalRest)) {
		t.Error("a refusal must stand for its rest, and no longer")
	}
	if e.wasRefusedSet(roleKey{"shop", "other"}, now) || e.wasRefusedSet(roleKey{"other", "loader"}, now) {
		t.Error("a refusal holds for another role or database")
	}
	for i := range maxRemembered {
		e.setRefusals.Add(roleKey{"shop", strconv.Itoa(i)}, now)
	}
	if e.wasRefusedSet(key, now) {
		t.Error("the oldest refusal was not dropped")
	}
}
