/* The page at /ui. Its files hold nothing of the gateway's, so they need no token. */
#include "api/routes.h"
#include "api/ui/lists.h"

#define SCRIPT_TYPE "text/javascript; charset=utf-8"

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"src/api/ui/page/" path                     \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(ui_html, "page.html");
EMBED(ui_css, "page.css");
EMBED(ui_page_js, "page.js");
EMBED(ui_dom_js, "dom.js");
EMBED(ui_gateway_js, "gateway.js");
EMBED(ui_log_js, "log.js");
EMBED(ui_overview_js, "overview.js");
EMBED(ui_panel_js, "panel.js");
EMBED(ui_parts_js, "parts.js");
EMBED(ui_sections_js, "sections.js");
EMBED(ui_view_js, "view.js");

static const struct page_file {
    const char *name, *type, *text;
} files[] = {
    { "page.css", "text/css; charset=utf-8", ui_css },
    { "page.js", SCRIPT_TYPE, ui_page_js },
    { "dom.js", SCRIPT_TYPE, ui_dom_js },
    { "gateway.js", SCRIPT_TYPE, ui_gateway_js },
    { "log.js", SCRIPT_TYPE, ui_log_js },
    { "overview.js", SCRIPT_TYPE, ui_overview_js },
    { "panel.js", SCRIPT_TYPE, ui_panel_js },
    { "parts.js", SCRIPT_TYPE, ui_parts_js },
    { "sections.js", SCRIPT_TYPE, ui_sections_js },
    { "view.js", SCRIPT_TYPE, ui_view_js },
};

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

static void serve_file(struct request *request)
{
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        if (streq(files[i].name, request_argument(request, 0))) {
            serve(request, files[i].type, files[i].text);
            return;
        }
    }
    request_refuse(request, ERR_NOT_FOUND, "the page has no such file; it is at /ui");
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
    PUBLIC_FILE("/ui/*", serve_file),
    { .method = "GET", .path = "/ui/peerings", .handle = ui_list_peerings },
    { .method = "GET", .path = "/ui/imports", .handle = ui_list_imports },
    { .method = "GET", .path = "/ui/exports", .handle = ui_list_exports },
    { .method = "GET", .path = "/ui/instances", .handle = ui_list_instances },
    { 0 },
};
