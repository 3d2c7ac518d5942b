package main

import "testing"

func TestTheTotalIncludesTax(t *testing.T) {
	if got := total(100); got != 120 {
		t.Fatalf("got %d", got)
	}
}
