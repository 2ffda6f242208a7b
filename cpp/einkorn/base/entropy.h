// Randomness that must differ between processes, for names and for waits. None of it shapes data.
#pragma once

#include <string>

namespace einkorn {

// Sixteen hexadecimal digits.
std::string random_name();

// Waits a little, at random, after the `attempt`th try at something that another writer is in the
// way of. The wait doubles up to about 50 ms. Lets Ctrl-C through.
void back_off(int attempt);
// The same, up to about 3 ms, for looking again and again at something that is cheap to look at.
void poll_pause(int attempt);

}  // namespace einkorn
