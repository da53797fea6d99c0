#pragma once

#include <string>
#include <string_view>

#include "tinfer/export.h"

namespace tinfer {

/// `text` as valid UTF-8 that a terminal only displays: control characters, line breaks, changes of writing direction
/// and stray bytes become escapes such as `\n`, `\x1b` and `\u202e`. Applying it twice changes nothing more.
TINFER_API std::string printable(std::string_view text);

/// The same for the message of an error. Only the indented lines of an explanation keep their breaks, so a name in a
/// model cannot pass for another message.
TINFER_API std::string printable_message(std::string_view message);

}  // namespace tinfer
