#include "core/model/fault.h"

namespace sparkd::core {

v1::Fault to_fault(const Error& error) {
  v1::Fault fault;
  if (error.kind == Error::Kind::kBadInput) fault.set_kind(v1::Fault::BAD_INPUT);
  if (error.kind == Error::Kind::kUnavailable) fault.set_kind(v1::Fault::UNAVAILABLE);
  fault.set_cause(error.cause);
  fault.set_place(error.place);
  fault.set_remedy(error.remedy);
  fault.mutable_output()->Assign(error.output.begin(), error.output.end());
  return fault;
}

Error to_error(const v1::Fault& fault) {
  Error error{Error::Kind::kFailed, fault.cause(), fault.place(), fault.remedy(),
              std::vector<std::string>(fault.output().begin(), fault.output().end())};
  if (fault.kind() == v1::Fault::BAD_INPUT) error.kind = Error::Kind::kBadInput;
  if (fault.kind() == v1::Fault::UNAVAILABLE) error.kind = Error::Kind::kUnavailable;
  return error;
}

std::optional<Error> parse_error(const std::string& details) {
  v1::Fault fault;
  if (!fault.ParseFromString(details) || fault.cause().empty()) return std::nullopt;
  return to_error(fault);
}

}  // namespace sparkd::core
