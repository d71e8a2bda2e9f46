/* The page at /ui. Its files hold nothing of the gateway's, so they need no token. */
#include "api/routes.h"
#include "api/ui/lists.h"

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(ui_html, "src/api/ui/page/page.html");
EMBED(ui_css, "src/api/ui/page/page.css");
EMBED(ui_js, "src/api/ui/page/page.js");

/* Trusted types make the browser refuse any string as markup, whatever the script may try. */
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; "
                             "connect-src 'self'; img-src data:; base-uri 'none'; "
                             "form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'";

static void serve(struct request *request, const char *content_type, const char *text)
{
    request_add_header(request, "Content-Security-Policy", policy);
    request_add_header(request, "Cache-Control", "no-cache");
    request_reply(request, 200, content_type, bytes_of_string(text));
}

static void serve_html(struct request *request)
{
    serve(request, "text/html; charset=utf-8", ui_html);
}

static void serve_css(struct request *request)
{
    serve(request, "text/css; charset=utf-8", ui_css);
}

static void serve_js(struct request *request)
{
    serve(request, "text/javascript; charset=utf-8", ui_js);
}

static void redirect(struct request *request)
{
    request_add_header(request, "Location", "/ui");
    request_reply(request, 302, "text/plain", bytes_of_string("See /ui\n"));
}

#define PUBLIC_FILE(where, handler)                                                                \
    {                                                                                              \
        .method = "GET", .path = (where), .handle = (handler), .is_public = true,                  \
        .before_ready = true                                                                       \
    }

const struct route ui_routes[] = {
    PUBLIC_FILE("/", redirect),
    PUBLIC_FILE("/ui", serve_html),
    PUBLIC_FILE("/ui/", serve_html),
    PUBLIC_FILE("/ui/page.css", serve_css),
    PUBLIC_FILE("/ui/page.js", serve_js),
    { .method = "GET", .path = "/ui/peerings", .handle = ui_list_peerings },
    { .method = "GET", .path = "/ui/imports", .handle = ui_list_imports },
    { .method = "GET", .path = "/ui/exports", .handle = ui_list_exports },
    { 0 },
};
