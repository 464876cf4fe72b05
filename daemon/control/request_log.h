#pragma once

#include "daemon/gateway/route_table.h"
#include "daemon/store/store.h"

namespace sparkd::daemon {

// Takes the requests that have ended from the gateway to the database. The controller's loop owns it.
class RequestLog {
 public:
  RequestLog(RouteTable& route_table, Store& store) : route_table_(route_table), store_(store) {}

  // If the write fails, the usage is kept for the next call, and the single requests are not.
  Result<> save();

 private:
  RouteTable& route_table_;
  Store& store_;
  std::map<std::array<std::string, 3>, v1::UsageRow> unsaved_;  // Keyed by day, key and model.
};

}  // namespace sparkd::daemon
