#include "tests/fuzz/label_targets.h"

namespace yolamp::fuzz {
namespace {

std::vector<std::string> cvat_seeds() {
  return {R"(<annotations><meta><task><labels><label><name>cat</name></label></labels></task></meta>
<image name="a.png" width="64" height="32"><box label="cat" xtl="1" ytl="2" xbr="9" ybr="8" rotation="30"/>
<polygon label="cat" points="1,2;9,2;5,8" group_id="1"/><points label="eye" points="3,3" group_id="1"/>
<ellipse label="cat" cx="9" cy="9" rx="3" ry="2"/>
<mask label="cat" left="1" top="1" width="2" height="2" rle="1, 2, 1" group_id="2"/>
<mask label="cat" left="2" top="1" width="3" height="1" rle="0, 3" group_id="2"/><points label="a" points="2,3;4,5"/>
<skeleton label="cat"><points label="nose" points="4,5"/></skeleton></image></annotations>)",
          R"(<annotations><meta><job><start_frame>0</start_frame><stop_frame>8</stop_frame>
<frame_filter>step=2</frame_filter></job></meta><track label="cat">
<box frame="0" keyframe="1" xtl="1" ytl="2" xbr="9" ybr="8"/>
<box frame="6" keyframe="1" outside="1" xtl="1" ytl="2" xbr="9" ybr="8" rotation="9"/></track><track label="cat">
<polygon frame="0" keyframe="1" points="1,2;9,2;5,8"/><polygon frame="4" keyframe="1" points="2,2;9,3;5,9"/>
</track></annotations>)"};
}

}  // namespace

Target cvat() { return {parse_catalogue<data::cvat_format>, cvat_seeds}; }

}  // namespace yolamp::fuzz
