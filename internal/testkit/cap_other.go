//go:build !linux

package testkit

import "testing"

// CapMemory does nothing, since only Linux has the cap.
func CapMemory(testing.TB, int, float64) (judge func()) { return func() {} }

// RanCapped leaves the caller to run the test itself, with no cap.
func RanCapped(testing.TB, float64) bool { return false }
