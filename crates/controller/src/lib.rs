//! The index, the JSON API and the web page.
