#pragma once

#include <cstdint>
#include <string>

// Whether the process has been asked to save its work and end. Any thread may call these.
namespace yolamp::stop {

// From now on SIGTERM, SIGUSR1 and SIGINT are such requests. A second SIGINT ends the process at once.
void listen_to_signals();
// The process is to have ended `seconds` after it started. `cause` names the limit: "--time".
void set_deadline(double seconds, std::string cause);
// How long it would take to reach a point where work can be saved, and to save it.
void set_time_to_save(double seconds);
// The first cause stands.
void request(std::string cause);

// Long work asks this often, which also shows that it is alive.
bool requested();
// For work that has nothing to save: an error of the kind `stopped`.
void throw_if_requested();
// Empty without a request. Unlike requested(), it is no sign of life.
std::string cause();
// How often requested() has been called.
uint64_t signs_of_life();

double seconds_since_start();

}  // namespace yolamp::stop
