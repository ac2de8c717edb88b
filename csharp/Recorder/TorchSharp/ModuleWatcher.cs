#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using static TorchSharp.torch;

/// <summary>Keeps the layers of a module's last forward pass, and never gives those of another batch in silence.</summary>
internal sealed class ModuleWatcher
{
    private readonly ModuleHooks _hooks = new();
    private readonly List<string> _leaves = new();
    private readonly HashSet<string> _warned = new();
    private LayerOutputs _layers = new();
    private List<ShapedArray> _inputs = new();
    private int _passes;
    private bool _running;

    public ModuleWatcher(nn.Module model, Action beforePass)
    {
        if (!_hooks.Add(model, inputs => { Begin(inputs); beforePass(); }, _ => _running = false))
        {
            throw new ArgumentException("the model has no forward hooks; derive it from Module<Tensor, Tensor> or the like");
        }
        var seen = new HashSet<object>(ReferenceEqualityComparer.Instance);
        foreach (var (name, module) in model.named_modules().Where(it => seen.Add(it.module)))
        {
            if (_hooks.Add(module, _ => _layers.Enter(name), output => Leave(name, output)) && !module.children().Any())
            {
                _leaves.Add(name);
            }
        }
    }

    /// <summary>The layers of the last pass, which should have had these inputs. It is then forgotten.</summary>
    public NamedArrays Take(object inputs)
    {
        var (layers, had, passes, running) = (_layers, _inputs, _passes, _running);
        Discard();
        if (passes == 0 || running)
        {
            throw new InvalidOperationException(running
                ? "the model's last call did not finish"
                : "the model has not run since the last record; use model.call(x), since forward(x) runs no hooks");
        }
        List<ShapedArray> given = Copies(inputs);
        if (!Within(given, had) && !Within(had, given))
        {
            Warn(passes == 1
                ? "the model's last call did not have the recorded inputs. Its layers are recorded all the same, which is right only if it was the same batch"
                : throw new InvalidOperationException(
                    $"the model ran {passes} times since the last record, and the last time not on this batch; "
                    + "run the whole batch in one call, just before you record it"));
        }
        if (_leaves.FindAll(name => !layers.HasRun(name)) is { Count: > 0 } missed)
        {
            Warn($"{missed.Count} module(s), such as '{missed[0]}', gave no output to record. If they ran, use their call(x), since forward(x) runs no hooks");
        }
        return layers.Layers;
    }

    public void Discard() => (_layers, _inputs, _passes, _running) = (new(), new(), 0, false);

    public void Stop()
    {
        _hooks.RemoveAll();
        Discard();
    }

    private static List<ShapedArray> Copies(object? value) => TorchArrays.Leaves(value).Select(it => it.Tensor.ToShapedArray()).ToList();

    private static bool Within(List<ShapedArray> some, List<ShapedArray> others) =>
        some.Count > 0 && some.All(one => others.Any(other => LayerOutputs.Same(one, other)));

    private void Begin(object?[] inputs) => (_layers, _inputs, _passes, _running) = (new(), Copies(inputs), _passes + 1, true);

    private void Leave(string name, object? output)
    {
        if (_running)
        {
            var real = TorchArrays.Leaves(output).Where(it => !it.Tensor.is_complex());
            _layers.Leave(name, real.Select(it => ((object)it.Tensor, it.Tensor.ToShapedArray())).ToList());
        }
    }

    private void Warn(string message)
    {
        if (_warned.Add(message))
        {
            Console.Error.WriteLine($"tfmirror: {message}");
        }
    }
}
