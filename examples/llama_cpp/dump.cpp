// Decodes tokens in llama.cpp, and prints the tensors that it computes, for record.py.
// Usage: dump MODEL.gguf CACHE_TYPE FLASH_ATTENTION NAMES 1,2,3 4 5
#include <cstdio>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

#include "llama.h"

// A line with the name, the shape and the strides, and then the bytes.
static bool print_tensor(ggml_tensor *tensor, bool is_asking, void *names) {
    if (is_asking)
        return tensor->type == GGML_TYPE_F32 && std::regex_match(tensor->name, *(std::regex *)names);
    std::vector<char> bytes(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, bytes.data(), 0, bytes.size());
    printf("%s\t%zu", tensor->name, bytes.size());
    for (int axis = 3; axis >= 0; axis--) printf("\t%lld", (long long)tensor->ne[axis]);
    for (int axis = 3; axis >= 0; axis--) printf("\t%zu", tensor->nb[axis]);
    printf("\n");
    fwrite(bytes.data(), 1, bytes.size(), stdout);
    return true;
}

int main(int argc, char **argv) {
    ggml_backend_load_all();
    llama_log_set([](ggml_log_level level, const char *text, void *) {
        if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
    }, nullptr);
    llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return 1;

    std::regex names(argv[4]);
    llama_context_params settings = llama_context_default_params();
    settings.n_threads = settings.n_threads_batch = 1;
    settings.type_k = settings.type_v = std::string(argv[2]) == "f32" ? GGML_TYPE_F32 : GGML_TYPE_F16;
    settings.flash_attn_type = std::string(argv[3]) == "on" ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                            : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    settings.cb_eval = print_tensor;
    settings.cb_eval_user_data = &names;
    llama_context *context = llama_init_from_model(model, settings);
    if (!context) return 1;

    for (int call = 5; call < argc; call++) {
        std::vector<llama_token> tokens;
        std::istringstream list(argv[call]);
        for (std::string token; getline(list, token, ',');) tokens.push_back(stoi(token));
        // Without logits for every position, the last block would compute only the last one.
        std::vector<int8_t> has_logits(tokens.size(), true);
        llama_batch batch = llama_batch_get_one(tokens.data(), tokens.size());
        batch.logits = has_logits.data();
        if (llama_decode(context, batch)) return 1;
        printf("\n");
    }
}
