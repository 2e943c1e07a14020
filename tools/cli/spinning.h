#pragma once

namespace yolamp {

// OpenMP's threads spin for milliseconds at each barrier by default. When a core is shared, with our loader or with
// another job, they spin while the thread that they wait for is off it, and a step takes several times as long. The
// limit is read before main(), so this sets it and starts the program again, unless the user has chosen one.
// Call it first thing. It returns if there is nothing to do, or if that fails.
void limit_spinning(char** argv);

}  // namespace yolamp
