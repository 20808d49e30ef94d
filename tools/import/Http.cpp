//===- Http.cpp - Requests through libcurl --------------------------------===//

#include "tools/import/Http.h"

#include "tools/support/Messages.h"

#include <curl/curl.h>

#include <cstdlib>

using namespace llvm;
using namespace oslo;

namespace {

/// One request, with no redirect followed.
class Transfer {
public:
  /// With no `body`, it asks for the headers alone.
  Transfer(const HttpClient &client, const std::string &url,
           HttpResponse &response, raw_ostream *body);
  /// Gives the URL that the server redirects to, or an empty one.
  Expected<std::string> perform();

private:
  template <typename T> void set(CURLoption option, T value) {
    curl_easy_setopt(handle.get(), option, value);
  }
  void readStatus() {
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
  }
  static size_t onHeader(char *data, size_t, size_t size, void *self);
  static size_t onBody(char *data, size_t, size_t size, void *self);

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(),
                                                             curl_easy_cleanup};
  HttpResponse &response;
  raw_ostream *body;
};

} // namespace

Transfer::Transfer(const HttpClient &client, const std::string &url,
                   HttpResponse &response, raw_ostream *body)
    : response(response), body(body) {
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR,
      url.starts_with("http:") && client.trustedPrefix.starts_with("http:")
          ? "http"
          : "https");
  set(CURLOPT_USERAGENT, "oslo");
  set(CURLOPT_NOBODY, body ? 0L : 1L);
  set(CURLOPT_CONNECTTIMEOUT, client.timeoutSeconds);
  set(CURLOPT_LOW_SPEED_TIME, client.timeoutSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_HEADERFUNCTION, onHeader);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, onBody);
  set(CURLOPT_WRITEDATA, this);
  for (const char *variable :
       {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"})
    if (const char *bundle = std::getenv(variable); bundle && *bundle)
      set(CURLOPT_CAINFO, bundle);
  if (!client.token.empty() && url.starts_with(client.trustedPrefix)) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, client.token.c_str());
  }
}

size_t Transfer::onHeader(char *data, size_t, size_t size, void *self) {
  auto [name, value] = StringRef(data, size).split(':');
  static_cast<Transfer *>(self)->response.headers.try_emplace(name.lower(),
                                                              value.trim());
  return size;
}

size_t Transfer::onBody(char *data, size_t, size_t size, void *self) {
  auto *transfer = static_cast<Transfer *>(self);
  transfer->readStatus();
  if (transfer->body && transfer->response.isOk())
    transfer->body->write(data, size);
  return size;
}

Expected<std::string> Transfer::perform() {
  if (CURLcode code = curl_easy_perform(handle.get()))
    return createStringError(StringRef(curl_easy_strerror(code)).lower());
  readStatus();
  const char *next = nullptr;
  curl_easy_getinfo(handle.get(), CURLINFO_REDIRECT_URL, &next);
  return next ? next : "";
}

static Expected<HttpResponse> request(const HttpClient &client, std::string url,
                                      raw_ostream *body) {
  constexpr int kMaxRedirects = 10;
  HttpResponse response;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (Error error =
            Transfer(client, url, response, body).perform().moveInto(url))
      return error;
    if (url.empty() || (!body && !url.starts_with(client.trustedPrefix)))
      return response;
  }
  return makeError("more than {0} redirects", kMaxRedirects);
}

Expected<HttpResponse> HttpClient::head(StringRef url) const {
  return request(*this, url.str(), /*body=*/nullptr);
}

Expected<HttpResponse> HttpClient::get(StringRef url, raw_ostream &body) const {
  return request(*this, url.str(), &body);
}
