#pragma once

#include <string>

namespace yolamp::tools {

// Returns the body at `url`, and shows the progress under `label`. It follows redirects, and honours libcurl's proxy
// variables, $CURL_CA_BUNDLE and $SSL_CERT_FILE. A failure, or a body of more than `most_bytes`, is a data error that
// gives the cause alone.
std::string http_get(const std::string& url, const std::string& label, size_t most_bytes);

// For messages, since the URL of a mirror may hold a user's name and password.
std::string without_credentials(const std::string& url);

}  // namespace yolamp::tools
