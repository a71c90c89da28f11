//! The page's files, from the bundle that is committed in `web/dist`.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

macro_rules! bundled {
    ($name:literal, $type:literal) => {
        file($type, include_str!(concat!("../../../../web/dist/", $name)))
    };
}

fn file(content_type: &'static str, content: &'static str) -> MethodRouter {
    get(async move || ([(header::CONTENT_TYPE, content_type)], content))
}

pub(super) fn routes() -> Router {
    // The page picks its view from the address.
    let page = bundled!("index.html", "text/html; charset=utf-8");
    Router::new()
        .route("/", page.clone())
        .route("/runs", page.clone())
        .route("/runs/{*view}", page)
        .route("/app.js", bundled!("app.js", "text/javascript; charset=utf-8"))
        .route("/app.css", bundled!("app.css", "text/css; charset=utf-8"))
        .route("/icon.svg", bundled!("icon.svg", "image/svg+xml"))
}
