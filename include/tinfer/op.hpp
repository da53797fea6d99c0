// All that it takes to write an operator. The built-in ones are written against these same headers.
#pragma once

#include "tinfer/error.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"
#include "tinfer/operator_set.hpp"
