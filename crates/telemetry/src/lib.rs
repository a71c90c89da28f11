//! OTLP spans for attempts.
