//! The CSV and JSON Lines readers return the right rows, or an error that names the cause.

mod csv_dates;
mod csv_headers;
mod csv_numbers;
mod csv_quoting;
mod csv_rows;
mod harness;
mod json;
mod names;
mod random_dialects;
