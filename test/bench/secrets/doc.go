// Package secrets compares callgate's detectors with gitleaks. It is a module of
// its own, so that gitleaks' dependencies cannot change the other benchmarks' versions.
package secrets
