#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using TorchSharp.Modules;
using static TorchSharp.torch;

/// <summary>
/// Records a TorchSharp module, with the layers of its last <c>call</c>. Its hooks are removed when the run closes.
/// Inputs, targets and outputs are each a tensor, or tensors in a tuple, list or dictionary.
/// </summary>
/// <example><code>
/// var recorded = new ModuleRecorder(recorder, model);
/// recorded.Predict(x, model.call(x));
/// </code></example>
public sealed class ModuleRecorder
{
    // It counts batches, is no weight, and has no counterpart in Keras.
    private const string Counter = "num_batches_tracked";

    private readonly Recorder _recorder;
    private readonly nn.Module _model;
    private readonly ModuleWatcher _watcher;
    private NamedArrays _buffersBefore = new();

    /// <summary>Hooks the model and every module in it.</summary>
    /// <param name="recorder">The run to write.</param>
    /// <param name="model">The port. It and its modules must be run by <c>call</c>, since <c>forward</c> runs no hooks.</param>
    public ModuleRecorder(Recorder recorder, nn.Module model)
    {
        (_recorder, _model) = (recorder, model);
        // A pass in training mode moves the running averages, and a step needs them from before.
        _watcher = new ModuleWatcher(model, () => _buffersBefore = Named(it => it is Parameter ? null : it.ToShapedArray()));
        recorder.Detach += _watcher.Stop;
    }

    /// <summary>
    /// Sets the parameters and buffers from a file that <c>tfmirror weights</c> saved in PyTorch's
    /// layout: by name, and failing that by order.
    /// </summary>
    public void LoadWeights(string path)
    {
        var saved = new NamedArrays();
        foreach (var (name, values) in Recorder.LoadWeights(path).Where(it => !it.Key.EndsWith(Counter, StringComparison.Ordinal)))
        {
            saved[name] = values;
        }
        NamedArrays start = Named(it => new ShapedArray(new double[it.numel()], it.shape));
        saved.CopyTo(start);
        using var noGradients = no_grad();
        foreach (var (name, weight) in State())
        {
            using Tensor values = tensor(start[name].ToDoubles(), weight.shape, device: CPU);
            weight.copy_(values);
        }
    }

    /// <summary>Records one batch of inference, just after the model's <c>call</c>.</summary>
    /// <param name="inputs">What the model was given.</param>
    /// <param name="outputs">What it returned.</param>
    /// <param name="weights">Whether to record the weights. Without them, the reference's are assumed.</param>
    public void Predict(object inputs, object outputs, bool weights = true)
    {
        if (!_recorder.KeepsNextPrediction)
        {
            _watcher.Discard();
            _recorder.SkipPrediction();
            return;
        }
        NamedArrays? state = weights && State().Any() ? Weights() : null;
        _recorder.Predict(TorchArrays.Copy(inputs)!, TorchArrays.Copy(outputs)!, _watcher.Take(inputs), state);
    }

    /// <summary>Records one step. Call it after <c>loss.backward()</c>, and before any clipping and <c>optimizer.step()</c>.</summary>
    /// <param name="inputs">What the model was given.</param>
    /// <param name="targets">The targets or labels; null if the loss needs none.</param>
    /// <param name="loss">The scalar that is minimized.</param>
    /// <param name="sampleWeights">The weight of each example in the loss.</param>
    public void Step(object inputs, object? targets, Tensor loss, object? sampleWeights = null)
    {
        if (!_recorder.KeepsNextStep)
        {
            _watcher.Discard();
            _recorder.Skip();
            return;
        }
        if (loss.numel() != 1)
        {
            throw new ArgumentException($"the loss must be one number, not {loss.numel()}");
        }
        NamedArrays layers = _watcher.Take(inputs), weights = Weights();
        foreach (var (name, values) in _buffersBefore.Where(it => it.Value is not null))
        {
            weights[name] = values;
        }
        using var scope = NewDisposeScope();
        _recorder.Record(
            TorchArrays.Copy(inputs), TorchArrays.Copy(targets), weights, loss.ToShapedArray().View().Blocks[0],
            Named(it => it.requires_grad ? it.grad?.ToShapedArray() : null), TorchArrays.Copy(sampleWeights), layers);
    }

    /// <summary>Stores the final weights, so that the last update is checked too, and closes.</summary>
    public void Finish() => _recorder.Finish(Weights());

    // Module by module with the weight ahead of the bias, as Keras and PyTorch order them. `state_dict` does neither.
    private static IEnumerable<(string Name, Tensor Tensor)> State(nn.Module module, string prefix) =>
        module.named_parameters(recurse: false).Select(it => (it.name, tensor: (Tensor)it.parameter)).OrderBy(it => it.name != "weight")
            .Concat(module.named_buffers(recurse: false, include_nonpersistent: false).Where(it => it.name != Counter))
            .Select(it => (prefix + it.Item1, it.Item2))
            .Concat(module.named_children().SelectMany(it => State(it.module, $"{prefix}{it.name}.")));

    private IEnumerable<(string Name, Tensor Tensor)> State() => State(_model, "").DistinctBy(it => it.Tensor.Handle);

    private NamedArrays Weights() => Named(it => it.ToShapedArray());

    private NamedArrays Named(Func<Tensor, ShapedArray?> values)
    {
        var named = new NamedArrays();
        foreach (var (name, weight) in State())
        {
            named[name] = values(weight);
        }
        return named;
    }
}
