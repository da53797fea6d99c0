// The whole C++ interface:
//
//     auto model = tinfer::Model::load("model.onnx");
//     tinfer::Session session(model);
//     auto outputs = session.run({tinfer::load_npy("input.npy")});
#pragma once

#include "tinfer/arrays.hpp"
#include "tinfer/augment.hpp"
#include "tinfer/builder.hpp"
#include "tinfer/dataset.hpp"
#include "tinfer/declarations.hpp"
#include "tinfer/error.hpp"
#include "tinfer/explain.hpp"
#include "tinfer/image.hpp"
#include "tinfer/inspect.hpp"
#include "tinfer/layers.hpp"
#include "tinfer/limits.hpp"
#include "tinfer/model.hpp"
#include "tinfer/operators.hpp"
#include "tinfer/session.hpp"
#include "tinfer/text.hpp"
