#include "tools/download/http.h"

// The options that replace the deprecated ones came with libcurl 7.85, and RHEL 9 has 7.76.
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>
#include <optional>

#include "common/files.h"
#include "common/log.h"
#include "common/progress.h"
#include "common/shared_library.h"
#include "common/text.h"
#include "common/version.h"

namespace yolamp::tools {
namespace {

constexpr long kMostRedirects = 10;
constexpr long kSecondsOfSilence = 60;

struct CurlApi {
  decltype(&curl_easy_init) init = nullptr;
  decltype(&curl_easy_setopt) set = nullptr;
  decltype(&curl_easy_perform) perform = nullptr;
  decltype(&curl_easy_strerror) error_text = nullptr;
  decltype(&curl_easy_cleanup) cleanup = nullptr;
};

// The system's libcurl knows where its distribution keeps the CA certificates. Opening it only here keeps it and its
// many libraries out of the package, and out of the start of every other command.
CurlApi load_curl() {
  CurlApi api;
  const auto try_folder = [&](const std::filesystem::path& folder, std::string& error) {
    std::optional<SharedLibrary> library = SharedLibrary::open(folder / "libcurl.so.4", error);
    if (!library) return false;
    library->bind(api.init, "curl_easy_init");
    library->bind(api.set, "curl_easy_setopt");
    library->bind(api.perform, "curl_easy_perform");
    library->bind(api.error_text, "curl_easy_strerror");
    library->bind(api.cleanup, "curl_easy_cleanup");
    return library->all_bound(error);
  };
  std::string tried;
  if (search_folders(library_search_path(), tried, try_folder)) return api;
  fail(ErrorKind::data,
       "this needs libcurl, which was not found. Tried:{}\n"
       "Install it, as with apt install libcurl4 ca-certificates or dnf install libcurl.",
       tried);
}

struct Download {
  std::string label;
  size_t most_bytes = 0;
  std::string body;
  std::optional<Progress> progress;
  std::exception_ptr failure;  // libcurl is C, so an exception must not pass through it
};

size_t append_to_body(const char* bytes, size_t /*one*/, size_t count, Download* download) {
  try {
    if (download->body.size() + count > download->most_bytes)
      fail(ErrorKind::data, "the server sent more than {}.", format_bytes(download->most_bytes));
    download->body.append(bytes, count);
    return count;
  } catch (...) {
    download->failure = std::current_exception();
    return 0;
  }
}

int show_progress(Download* download, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  // Until the body starts, the numbers may be those of a redirect.
  if (download->body.empty()) return 0;
  if (!download->progress) download->progress.emplace(download->label, total >> 10);
  if (total >> 10 > 0) {
    download->progress->update(done >> 10, "KiB");
  } else {
    log::status_line(fmt::format("{} {}", download->label, format_bytes(download->body.size())));
  }
  return 0;
}

std::string_view advice_for(CURLcode result) {
  switch (result) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
      return " Check the network and https_proxy, or name a mirror in YOLAMP_WEIGHTS_URL.";
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return " Name the file of the CA certificates that you trust in SSL_CERT_FILE.";
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
      return " The connection was lost: try again.";
    default:
      return "";
  }
}

}  // namespace

std::string http_get(const std::string& url, const std::string& label, size_t most_bytes) {
  const CurlApi api = load_curl();
  Download download{.label = label, .most_bytes = most_bytes};
  std::array<char, CURL_ERROR_SIZE> cause{};
  const std::unique_ptr<CURL, decltype(api.cleanup)> handle(api.init(), api.cleanup);
  if (!handle) fail(ErrorKind::data, "libcurl could not start.");
  const auto set = [&](CURLoption option, auto value) { api.set(handle.get(), option, value); };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_USERAGENT, fmt::format("yolamp/{}", version()).c_str());
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, kMostRedirects);
  // A redirect may not give up the encryption that was asked for.
  set(CURLOPT_REDIR_PROTOCOLS, long{CURLPROTO_HTTPS | (lower_case(url).starts_with("https:") ? 0 : CURLPROTO_HTTP)});
  set(CURLOPT_CONNECTTIMEOUT, kSecondsOfSilence);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, kSecondsOfSilence);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_WRITEFUNCTION, append_to_body);
  set(CURLOPT_WRITEDATA, &download);
  set(CURLOPT_XFERINFOFUNCTION, show_progress);
  set(CURLOPT_XFERINFODATA, &download);
  set(CURLOPT_NOPROGRESS, 0L);
  // The curl program reads these, and the library does not. As there, CURL_CA_BUNDLE wins.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const std::string file = environment(variable); !file.empty()) set(CURLOPT_CAINFO, file.c_str());
  }

  const CURLcode result = api.perform(handle.get());
  if (download.failure) std::rethrow_exception(download.failure);
  if (result != CURLE_OK)
    fail(ErrorKind::data, "{}.{}", cause[0] != '\0' ? cause.data() : api.error_text(result), advice_for(result));
  return std::move(download.body);
}

std::string without_credentials(const std::string& url) {
  const size_t scheme = url.find("://");
  const size_t host = scheme == std::string::npos ? 0 : scheme + 3;
  const size_t at = url.rfind('@', url.find('/', host));
  return at == std::string::npos || at < host ? url : url.substr(0, host) + url.substr(at + 1);
}

}  // namespace yolamp::tools
