#include "common/version.h"

namespace yolamp {

std::string_view version() { return YOLAMP_VERSION; }

}  // namespace yolamp
